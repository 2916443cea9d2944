import boto3

from tests.support.paths import FIXTURES
from throttle_doctor import api

GLOBAL_TABLE_TEMPLATE = FIXTURES / "iac/generated/cdk-global.json"


def test_audit_offline_defaults_to_session_region():
    session = boto3.Session(region_name="us-east-1")
    assert api.audit(template=GLOBAL_TABLE_TEMPLATE, offline=True, session=session).region == "us-east-1"
    assert (
        api.audit(template=GLOBAL_TABLE_TEMPLATE, offline=True, session=session, region="eu-west-1").region
        == "eu-west-1"
    )

import boto3
from botocore import xform_name
from botocore.exceptions import ClientError
from moto import mock_aws

from tests.simulation.aws.deployment import FINDINGS_TABLE_NAME
from tests.simulation.plan import Fault, FaultType, SimulationPlan, Surge, Workload, get_spoke_account
from tests.simulation.runner import SimulationRun
from throttle_doctor.demo.stack import FINDINGS_TABLE_SCHEMA, REGION


def normalize_response(response):
    if isinstance(response, ClientError):
        return response.response["Error"]["Code"]
    return {name: response.get(name) or None for name in ("Item", "Items", "Attributes")}


def test_fake_table_responses_match_moto():
    calls = []
    orders = Workload("orders", (Surge(range(6, 12), 0.8),), account=get_spoke_account(0))
    plan = SimulationPlan(
        30, (orders,), (Fault(FaultType.DUPLICATES, range(30)),), spokes=(get_spoke_account(0),)
    )
    SimulationRun(plan, on_call=lambda *call: calls.append(call)).execute_plan()
    table_calls = [
        (call, response)
        for call, response in calls
        if call.client.service == "dynamodb" and call.client.account != get_spoke_account(0)
    ]
    # Confirms that write conflicts occurred.
    assert "TransactionCanceledException" in [normalize_response(response) for _, response in table_calls]

    with mock_aws():
        dynamodb = boto3.client("dynamodb", REGION)
        dynamodb.create_table(TableName=FINDINGS_TABLE_NAME, **FINDINGS_TABLE_SCHEMA)
        for call, response in table_calls:
            try:
                moto_response = getattr(dynamodb, xform_name(call.operation))(**call.params)
            except ClientError as error:
                moto_response = error
            assert normalize_response(response) == normalize_response(moto_response), call

import json
import pickle
from datetime import UTC, datetime, timedelta, timezone

import boto3
import msgspec
import pytest
from click.testing import CliRunner

from tests.support.seeded_tables import seed_scenario
from throttle_doctor import api
from throttle_doctor.cli.main import main

__all__ = ["seed_scenario"]

HOT_KEY = "customer-7f3a91"


def list_causes(diagnosis):
    return [(finding.table, finding.cause) for finding in diagnosis.findings]


@pytest.mark.parametrize("tables", ["orders", ["orders"], {"orders"}, ("orders", " orders"), ()])
def test_diagnose_accepts_one_several_or_no_tables(seed_scenario, tables, capsys):
    seed_scenario("hot-key")
    assert list_causes(api.diagnose(tables)) == [("orders", "hot_key")]
    assert capsys.readouterr() == ("", "")


def test_diagnose_defaults_to_session_region(seed_scenario):
    seed_scenario("hot-key", region="us-east-2")
    assert api.diagnose(session=boto3.Session(region_name="us-east-2")).findings
    assert api.diagnose(session=boto3.Session(region_name="eu-west-3"), region="us-east-2").findings
    assert not api.diagnose(session=boto3.Session(region_name="eu-west-3")).findings


def test_diagnose_uses_session_credentials(seed_scenario):
    seed_scenario("hot-key", account_id="444455556666")
    role = "arn:aws:iam::444455556666:role/reader"
    credentials = boto3.client("sts").assume_role(RoleArn=role, RoleSessionName="test")["Credentials"]
    session = boto3.Session(
        credentials["AccessKeyId"], credentials["SecretAccessKey"], credentials["SessionToken"]
    )
    assert [finding.account for finding in api.diagnose(session=session).findings] == ["444455556666"]


def test_diagnose_raises_if_no_table_is_readable(seed_scenario):
    with pytest.raises(api.TableNotFound, match="no table named odrers"):
        api.diagnose("odrers")


def test_diagnose_continues_after_unreadable_table(seed_scenario):
    seed_scenario("hot-key")
    diagnosis = api.diagnose(["orders", "odrers"])
    assert list_causes(diagnosis) == [("orders", "hot_key")]
    assert diagnosis.errors == ("There is no table named odrers in eu-west-1.",)


def test_diagnose_masks_keys_in_live_and_saved_evidence_by_default(seed_scenario, tmp_path):
    seed_scenario("hot-key")
    assert HOT_KEY not in repr(api.diagnose("orders"))
    api.collect_evidence("orders", show_keys=True).save(file := str(tmp_path / "orders.json"))
    assert HOT_KEY not in repr(api.load_evidence(file).diagnose())
    assert HOT_KEY in repr(api.load_evidence(file, show_keys=True).diagnose())


def test_diagnose_result_equals_cli_json():
    file = "tests/fixtures/stored/1d10534/evidence.json"
    stdout = CliRunner().invoke(main, ["diagnose", "--from", file, "--json"]).stdout
    assert list(json.loads(stdout)) == ["findings", "gaps", "errors"]
    assert json.loads(stdout) == json.loads(msgspec.json.encode(api.load_evidence(file).diagnose()))


@pytest.mark.parametrize(("minutes", "has_caveat"), [(14, False), (16, True)])
def test_collect_evidence_sets_caveat_for_past_period_in_any_zone(seed_scenario, minutes, has_caveat):
    seed_scenario("hot-key")
    at = datetime.now(timezone(timedelta(hours=-5))) - timedelta(minutes=minutes)
    collected = api.collect_evidence("orders", at=at)
    assert collected.evidence[0].period.end == at
    assert bool(collected.caveat) == has_caveat


@pytest.mark.parametrize(
    ("unset_variable", "arguments", "message"),
    [
        ("AWS_DEFAULT_REGION", {}, "No AWS Region is set. Pass `region`"),
        ("AWS_ACCESS_KEY_ID", {}, "no AWS credentials were found"),
        (None, {"at": datetime(2027, 1, 2)}, "`at` must be a datetime with a time zone"),  # noqa: DTZ001
        (None, {"at": "2027-01-02T14:30Z"}, "`at` must be a datetime with a time zone"),
        (None, {"at": datetime(2999, 1, 1, tzinfo=UTC)}, "`at` is in the future"),
        (None, {"at": datetime(2001, 1, 1, tzinfo=UTC)}, "keeps minute data for 15 days"),
        (None, {"since": "2h"}, "`since` must be a positive timedelta, got '2h'."),
        (None, {"since": timedelta()}, "`since` must be a positive timedelta"),
        (
            None,
            {"since": timedelta(days=7, minutes=1)},
            "`since` can be at most 7 days, got 7 days, 0:01:00.",
        ),
        (None, {"tables": "orders,{carts}"}, "'orders,{carts}' is not a table's name or ARN"),
        (None, {"tables": None}, "None is not a table's name or ARN"),
        (None, {"tables": [7]}, "7 is not a table's name or ARN"),
    ],
)
def test_diagnose_error_names_python_argument(unset_variable, arguments, message, monkeypatch):
    if unset_variable:
        monkeypatch.delenv(unset_variable)
    with pytest.raises(api.DoctorError) as raised:
        api.diagnose(**{"tables": "orders"} | arguments)
    assert message in str(raised.value)
    assert "--" not in str(raised.value)
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)  # Process pools pickle errors.

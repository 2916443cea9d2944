import gzip
import json
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import boto3
import msgspec
import pytest
from click.testing import CliRunner

from tests.support.error_samples import HOT_KEY_ERROR, NODE_ERROR_DUMP, PROVISIONED_MESSAGE
from throttle_doctor import api
from throttle_doctor.cli.main import main
from throttle_doctor.demo.mock_aws import simulate_aws
from throttle_doctor.demo.scenarios import SCENARIOS

LOG = f"{NODE_ERROR_DUMP}\n{HOT_KEY_ERROR}\n{PROVISIONED_MESSAGE}\n"


def test_explain_result_equals_cli_json():
    stdout = CliRunner().invoke(main, ["explain", "--json"], input=LOG).stdout
    assert json.loads(stdout) == json.loads(msgspec.json.encode(api.explain(LOG)))


@pytest.mark.parametrize("text", [LOG, "\N{BYTE ORDER MARK}" + LOG, LOG.replace("\n", "\r")])
def test_explain_gives_same_result_for_text_and_file(text, tmp_path):
    (log := tmp_path / "app.log").write_bytes(text.encode())
    assert api.explain(text) == api.explain(files=log) == api.explain(files=[str(log), log])
    assert api.explain(text).errors == 3


def test_explain_applies_zone_to_naive_timestamps():
    [group] = api.explain(
        f"2026-01-01 14:41:07 ERROR {HOT_KEY_ERROR}", zone=ZoneInfo("Europe/Paris")
    ).throttles
    assert group.last_at == datetime(2026, 1, 1, 13, 41, 7, tzinfo=UTC)


@pytest.mark.parametrize(
    "text", ["ProvisionedThroughputExceededException", f"/var/task/app.py: {PROVISIONED_MESSAGE} See app.log"]
)
def test_explain_does_not_treat_error_text_as_path(text):
    explanation = api.explain(text)
    assert explanation.errors or explanation.look_alikes


def test_explain_defaults_to_session_region():
    [command] = api.explain(PROVISIONED_MESSAGE, session=boto3.Session(region_name="us-east-2")).next
    assert "--region us-east-2" in command


def test_explain_diagnoses_each_step_and_continues_after_failure():
    with simulate_aws() as mock_aws:
        mock_aws.seed_table(replace(SCENARIOS["hot-key"], minutes=25), datetime.now(UTC))
        text = f"{HOT_KEY_ERROR}\n{HOT_KEY_ERROR.replace('111122223333', '123456789012')}"
        explanation = api.explain(text, diagnose=True)
    other_account_diagnosis, own_account_diagnosis = explanation.diagnoses
    assert "is in account 111122223333" in other_account_diagnosis.errors[0]
    assert (own_account_diagnosis.command, own_account_diagnosis.findings[0].cause) == (
        explanation.next[1],
        "hot_key",
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "Pass `text` or `files`"),
        ({"text": __file__}, "Paths go in `files`"),
        ({"text": "/no/such/file"}, "Paths go in `files`"),
        ({"text": r"C:\My logs\app.log"}, "Paths go in `files`"),
        ({"text": Path("app.log")}, "Paths go in `files`"),
        ({"text": LOG.encode()}, "as a string"),
        ({"files": "gone.log"}, "Cannot read gone.log: No such file"),
        ({"text": LOG, "zone": "Europe/Paris"}, "`zone` must be a tzinfo"),
    ],
)
def test_explain_rejects_invalid_arguments(arguments, message):
    with pytest.raises(api.BadInput, match=message):
        api.explain(**arguments)


def test_explain_rejects_compressed_file(tmp_path):
    (log := tmp_path / "app.log.gz").write_bytes(gzip.compress(LOG.encode()))
    with pytest.raises(api.BadInput, match="not UTF-8 text"):
        api.explain(files=log)

import json
import shlex
from datetime import UTC, datetime

import pytest
from jsonschema import Draft202012Validator, ValidationError

from scripts.json_schemas import SCHEMA_DIRECTORY, render_schema_files
from tests.support.cli_runner import run_cli
from tests.support.error_samples import DAX_ERROR, HOT_KEY_ERROR, THROTTLE_SAMPLES, UNRELATED_SAMPLES
from tests.support.simulated_account import simulate_throttled_account
from tests.support.stack_harness import create_harness
from throttle_doctor.demo.mock_aws import simulate_aws
from throttle_doctor.demo.scenarios import SCENARIOS
from throttle_doctor.demo.simulate import simulate_evidence
from throttle_doctor.model import serialization

SCHEMA_COMMANDS = [
    ("diagnose", "diagnose --show-keys"),
    ("explain", "explain --diagnose"),
    ("audit", "audit"),
    ("audit", "audit --times 5"),
    ("audit", "audit --offline --template tests/fixtures/iac/generated/cdk-risky.json"),
    ("plan", "plan orders --writes 30k --reads 500 --item-size 2KB --busiest-key 10%"),
    ("plan", "plan orders --scan"),
    ("plan", "plan orders --statement 'SELECT * FROM orders WHERE status = ?'"),
    ("plan", "plan orders --writes 3k --start 2d --end 3h"),
    ("plan", "plan orders --items 40M --by 2h --start 1d"),
    ("findings-list", "findings list"),
    ("findings-mutes", "findings mutes"),
    ("findings-show", "findings show orders"),
    ("findings-summary", "findings summary"),
    ("spokes", "spokes"),
]


def run_json_command(*arguments, stdin=None):
    result = run_cli(*arguments, "--json", stdin=stdin)
    assert result.stdout, result.stderr
    return json.loads(result.stdout)


def validate_against_schema(schema_name, output):
    """Validate `output`, also rejecting the unknown fields that the published schema allows."""
    schema = json.loads((SCHEMA_DIRECTORY / f"{schema_name}.json").read_text())
    for definition in schema["$defs"].values():
        if "properties" in definition:
            definition["additionalProperties"] = False
    Draft202012Validator(schema).validate(output)


def test_published_schemas_are_up_to_date():
    assert {file.name: file.read_text() for file in SCHEMA_DIRECTORY.iterdir()} == render_schema_files(), (
        "run: make docs"
    )


def test_command_output_matches_schema():
    assert {f"{name}.json" for name, _ in SCHEMA_COMMANDS} == set(render_schema_files()) - {"event.json"}
    log = HOT_KEY_ERROR.replace("111122223333", "123456789012")
    with simulate_throttled_account():
        assert run_cli("findings", "mute", "orders", "--for", "1h").exit_code == 0
        for name, command in SCHEMA_COMMANDS:
            validate_against_schema(name, run_json_command(*shlex.split(command), stdin=log))


def test_diagnose_output_matches_schema_for_every_scenario(tmp_path):
    evidence = [simulate_evidence(scenario, datetime.now(UTC)) for scenario in SCENARIOS.values()]
    (file := tmp_path / "all.json").write_bytes(serialization.encode_evidence(evidence))
    validate_against_schema("diagnose", run_json_command("diagnose", "--from", file))


def test_explain_output_matches_schema_for_every_sample():
    log = "\n".join(
        [*(text for text, *_ in THROTTLE_SAMPLES.values()), *UNRELATED_SAMPLES.values(), DAX_ERROR]
    )
    validate_against_schema("explain", run_json_command("explain", stdin=log))


def test_incident_events_match_schema():
    with simulate_aws(), create_harness() as harness, harness.stub_collection():
        harness.simulated_stack.invoke_analyze(harness.prepare_throttling())
        harness.advance_minutes(20)
    assert [(event["change"], len(event["recovery"])) for event in harness.events] == [
        ("opened", 0),
        ("recovered", 1),
    ]
    for event in harness.events:
        validate_against_schema("event", event)


def test_schema_rejects_unknown_enum_value():
    output = run_json_command("explain", stdin=HOT_KEY_ERROR)
    output["throttles"][0]["limit"] = "speed"
    with pytest.raises(ValidationError, match="'speed' is not one of"):
        validate_against_schema("explain", output)

import json
import re
from functools import cache

import pytest

from tests.support.cli_runner import run_cli
from tests.support.paths import ROOT
from tests.support.word_counts import count_email_words, extract_opening_words
from throttle_doctor.demo.scenarios import SCENARIOS


@cache
def run_demo(*arguments):
    """Return the command's result, which is cached because several tests read the same run."""
    return run_cli("demo", *arguments)


def test_demo_shows_stored_incident_and_delivered_message():
    stored, delivered = run_demo().stdout.split("DELIVERED THROUGH SNS")
    assert "Message: opened." in stored
    assert "Subject: [" in delivered and "DO THIS" in delivered


@pytest.mark.parametrize(
    ("scenario", "cause"), [("Hot_Key", "hot_key"), ("decrease-quota", "decrease_quota")]
)
def test_demo_sends_one_message_from_alarm_or_sweep(scenario, cause):
    output = json.loads(run_demo(scenario, "--json").stdout)
    assert (output["findings"][0]["cause"], len(output["messages"])) == (cause, 1)


@pytest.mark.parametrize("scenario", [name for name in SCENARIOS if name != "healthy"])
def test_demo_alert_is_within_word_limits(scenario):
    [email] = json.loads(run_demo(scenario, "--json").stdout)["messages"]
    assert len(extract_opening_words(email["body"])) <= 60
    assert count_email_words(email["subject"], email["body"]) <= 180


def test_demo_output_matches_readme_excerpt():
    def mask_timestamps(text):
        return re.sub(r"(\d{4}-\d\d-\d\d )?\d\d:\d\d UTC", "TIME", text)

    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    excerpts = mask_timestamps(readme.split("```text\n")[1].split("```")[0]).split("...")
    assert re.search(".*".join(map(re.escape, excerpts)), mask_timestamps(run_demo().stdout), re.DOTALL)


def test_demo_healthy_scenario_has_no_incident():
    assert json.loads(run_demo("healthy", "--json").stdout) == {
        "incident": None,
        "findings": [],
        "messages": [],
    }


def test_demo_lists_scenarios_for_list_option_and_unknown_name():
    mistyped = run_demo("hotkeys")
    assert mistyped.exit_code == 2
    assert all(name in mistyped.stderr and name in run_demo("--list").stdout for name in SCENARIOS)

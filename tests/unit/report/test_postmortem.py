from msgspec.structs import replace

from tests.support.incident_scenario import START, IncidentScenario
from throttle_doctor.model.remedy import AwsCall, Remedy
from throttle_doctor.output.markdown import format_markdown
from throttle_doctor.report.html import render_report
from throttle_doctor.report.postmortem import build_postmortem

MARKUP_TEXT = "<script>[x](https://example.com) | @here\n# Heading ```"


def make_incident_with_markup():
    remedy = Remedy(
        MARKUP_TEXT, calls=(AwsCall("dynamodb", "UpdateTable", {"TableName": "a```b"}, "eu-west-1"),)
    )
    incident = IncidentScenario().simulate_throttling(5, headline=MARKUP_TEXT, remedies=(remedy,)).incident
    return incident.add_timeline_entry(START, f"Started by alarm {MARKUP_TEXT}.")


def test_markdown_matches_snapshot(snapshot):
    scenario = IncidentScenario()
    scenario.simulate_throttling(5)
    scenario.capacity = 400
    scenario.simulate_quiet_period(10)
    assert (
        format_markdown(build_postmortem(scenario.latest_with_history), scenario.latest.findings) == snapshot
    )


def test_markdown_escapes_untrusted_text():
    incident = make_incident_with_markup()
    markdown = format_markdown(build_postmortem(incident), incident.findings)
    assert not any(markup in markdown for markup in ("<script>", "[x](", "@here", "\n# Heading", ") | "))
    assert "````sh\naws dynamodb update-table" in markdown


def test_html_postmortem_escapes_untrusted_text():
    incident = make_incident_with_markup()
    html = render_report(incident.findings, [], postmortem=build_postmortem(incident))
    assert "Started by alarm &lt;script&gt;" in html and "<script>" not in html


def test_postmortem_groups_repeated_episodes_and_sums_events():
    incident = IncidentScenario().simulate_throttling(5).incident
    [episode] = incident.episodes
    repeats = [replace(episode, number=number, finding=None) for number in (2, 3, 4)]
    rows = build_postmortem(replace(incident, episodes=(episode, *repeats))).episodes
    assert [(row[0], row[-1]) for row in rows] == [("1", "500"), ("3 repeats", "1,500")]

"""Tests the HTML report as rendered by Chromium."""

import json
import os
import re
import shutil
from contextlib import ExitStack
from functools import cache

import pytest
from click.testing import CliRunner
from msgspec.structs import replace
from playwright.sync_api import expect, sync_playwright

from tests.support.chart_fixtures import NOW, simulate_hot_key, simulate_scenario, simulate_week_with_spike
from throttle_doctor.cli.main import main
from throttle_doctor.demo.scenario import Scenario
from throttle_doctor.demo.scenarios import SCENARIOS
from throttle_doctor.demo.simulate import ORDERS, simulate_evidence
from throttle_doctor.diagnosis.diagnose import diagnose_table
from throttle_doctor.model import serialization
from throttle_doctor.model.evidence import EvidenceSource, MissingSource
from throttle_doctor.model.remedy import AwsCall, InfrastructureSnippets, Remedy
from throttle_doctor.notifications.render.commands import command
from throttle_doctor.notifications.render.finding import build_finding_sections
from throttle_doctor.report import html

PHONE_VIEWPORT = {"width": 320, "height": 640}
MARKUP = "</title></svg></pre>\"'><img src=planted.png><script>document.title='planted'</script>&lt;{{7*7}}"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture(scope="module")
def get_tab(browser):
    """A function that returns one tab for each set of settings, because each new tab starts a process."""
    return cache(lambda **settings: browser.new_page(viewport=PHONE_VIEWPORT, offline=True, **settings))


@pytest.fixture
def open_page(get_tab, tmp_path):
    """A function that opens HTML from a file at phone width.

    Any other request or console message, such as for an invalid path or a CSP violation, fails the test.
    """
    unexpected_events, file = [], tmp_path / "visited.html"
    listeners = {
        "request": lambda request: request.url == file.as_uri() or unexpected_events.append(request.url),
        "console": lambda message: unexpected_events.append(message.text),
    }

    def open_page(content, **settings):
        file.write_text(content, encoding="utf-8")
        tab = get_tab(**settings)
        for event, listener in listeners.items():
            tab.on(event, listener)
            cleanup.callback(tab.remove_listener, event, listener)
        tab.goto(file.as_uri())
        return tab

    with ExitStack() as cleanup:
        yield open_page
    assert unexpected_events == []


@pytest.fixture
def run_diagnose(tmp_path):
    def run_diagnose(evidence, *arguments):
        (tmp_path / "evidence.json").write_bytes(serialization.encode_evidence([evidence]))
        return CliRunner().invoke(
            main, ["diagnose", "--from", *map(str, (tmp_path / "evidence.json", *arguments))]
        )

    return run_diagnose


def render_page(*evidence):
    return html.render_report(
        [finding for table_evidence in evidence for finding in diagnose_table(table_evidence)], evidence
    )


def has_horizontal_overflow(tab):
    return tab.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth")


@pytest.mark.parametrize("name", SCENARIOS)
def test_report_fits_phone_width_and_contains_all_finding_text(name, open_page):
    evidence = simulate_scenario(name)
    tab = open_page(render_page(evidence))
    assert not has_horizontal_overflow(tab)
    assert tab.locator("svg.plot").count() == 4
    page_text = tab.locator("main").text_content()
    for finding in diagnose_table(evidence):
        parts = (part for section in build_finding_sections(finding) for part in section.parts)
        assert [part for part in parts if part.text not in page_text] == []


def test_report_orders_diagnosis_charts_and_remedies(open_page):
    evidence = simulate_scenario("back-pressure")
    tab = open_page(render_page(evidence))
    assert tab.locator("h1").inner_text() == tab.title() == f"orders: {diagnose_table(evidence)[0].headline}"
    assert tab.locator("figcaption b").all_inner_texts() == ["Index by-status writes", "Table writes"]
    tops = [tab.locator(part).first.bounding_box()["y"] for part in ("h1", ".plot", ".remedy")]
    assert tops == sorted(tops)
    assert tab.locator(".remedy.first .outcome b").all_inner_texts() == ["Cost", "Replay"]


def test_report_escapes_markup_in_keys_without_csp(run_diagnose, open_page, tmp_path):
    report = tmp_path / "report.html"
    assert (
        run_diagnose(
            simulate_hot_key(f"key{MARKUP}", f"name{MARKUP}"), "--show-keys", "--html", report
        ).exit_code
        == 0
    )
    tab = open_page(report.read_text(encoding="utf-8"), bypass_csp=True)
    assert json.dumps(f"key{MARKUP}") in tab.locator("main").inner_text()
    assert f"name{MARKUP}" in tab.locator("main").inner_text()
    assert tab.locator("img, script").count() == 0
    assert not has_horizontal_overflow(tab)


def test_report_escapes_markup_in_all_other_text(open_page):
    scenario = Scenario(loads=SCENARIOS["under-provisioned"].loads, indexes=(MARKUP,))
    evidence = simulate_evidence(scenario, NOW, replace(ORDERS, name=MARKUP, account=MARKUP, region=MARKUP))
    unthrottled = replace(simulate_scenario("healthy"), gaps=(MissingSource(EvidenceSource.KEYS, MARKUP),))
    remedy = Remedy(
        f"Do {MARKUP}", (MARKUP,), (MARKUP,), (AwsCall("dynamodb", "Get", {"Name": MARKUP}, "x"),)
    )
    finding = replace(diagnose_table(evidence)[0], remedies=(remedy,))
    tab = open_page(html.render_report([finding], [evidence, unthrottled], [MARKUP]), bypass_csp=True)
    assert tab.locator("img, script").count() == 0
    assert tab.title().startswith(MARKUP)
    for part in ("h1", "h4", "figcaption", ".caution li", ".quiet"):
        assert MARKUP in "".join(tab.locator(part).all_text_contents())
    assert not has_horizontal_overflow(tab)


def test_report_csp_blocks_scripts_and_requests(browser):
    tab = browser.new_page(offline=True)
    tab.set_content(render_page(simulate_scenario("healthy")) + "<script>document.title = 'planted'</script>")
    assert tab.title() == "No throttles recorded"
    assert "default-src 'none'" in tab.locator("meta[http-equiv]").get_attribute("content")
    tab.close()


def test_report_click_selects_command_as_single_line(open_page):
    evidence = simulate_scenario("back-pressure")
    calls = [
        call
        for remedy in diagnose_table(evidence)[0].remedies
        for call in (*remedy.calls, *remedy.step_down, *remedy.undo)
    ]
    tab = open_page(render_page(evidence))
    tab.evaluate("document.body.append(document.createElement('textarea'))")
    for block, call in zip(tab.locator("pre:not(.snippet)").all(), calls, strict=True):
        block.click()
        tab.keyboard.press("ControlOrMeta+C")
        tab.locator("textarea").fill("")
        tab.keyboard.press("ControlOrMeta+V")
        # A pasted line break would run the command.
        expect(tab.locator("textarea")).to_have_value(command(call))


def test_report_shows_escaped_indented_snippet_for_each_tool(open_page):
    evidence = simulate_scenario("under-provisioned")
    [finding] = diagnose_table(evidence)
    snippets = [f"{tool}:\n  {MARKUP}" for tool in ("yaml", "typescript", "hcl")]
    remedies = (Remedy("Wait."), Remedy("Raise it.", infrastructure=InfrastructureSnippets(*snippets)))
    tab = open_page(html.render_report([replace(finding, remedies=remedies)], [evidence]), bypass_csp=True)
    assert tab.locator(".remedy.first details").count() == 0
    for summary, tool in zip(
        tab.locator(".remedy summary").all(), ("CloudFormation", "CDK", "Terraform"), strict=True
    ):
        assert summary.inner_text() == f"Make it last in {tool}"
        summary.click()
    assert tab.locator(".snippet").all_inner_texts() == snippets
    assert not has_horizontal_overflow(tab)


def test_report_supports_dark_mode_and_prints_on_white(open_page):
    tab = open_page(render_page(simulate_scenario("hot-key")), color_scheme="dark")
    expect(tab.locator("body")).to_have_css("background-color", "rgb(17, 20, 24)")
    tab.emulate_media(media="print")
    expect(tab.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")


def test_report_collapses_unthrottled_indexes_and_tables(open_page):
    indexes = tuple(f"index-{number}" for number in range(20))
    throttled = simulate_evidence(Scenario(loads=SCENARIOS["autoscaling-lag"].loads, indexes=indexes), NOW)
    unthrottled = [
        simulate_evidence(Scenario(), NOW, replace(ORDERS, name=f"quiet-{number}")) for number in range(5)
    ]
    tab = open_page(render_page(*unthrottled, throttled))
    assert tab.locator("svg.plot:visible").count() == 1
    tab.get_by_text("Other reads and writes (41)").click()
    assert tab.locator("svg.plot:visible").count() == 42
    assert not has_horizontal_overflow(tab)


def test_report_links_multiple_findings_from_contents(open_page):
    other = simulate_evidence(SCENARIOS["hot-key"], NOW, replace(ORDERS, name="x" * 255))
    tab = open_page(render_page(simulate_scenario("back-pressure"), other))
    assert tab.locator("h1").inner_text() == "2 findings on 2 tables"
    link = tab.locator(".contents a").last
    assert tab.locator(f"{link.get_attribute('href')} h2").inner_text() == link.inner_text()
    assert not has_horizontal_overflow(tab)


def test_week_report_has_zoomed_chart_and_bounded_size(open_page):
    content = render_page(simulate_week_with_spike())
    assert len(content) < 100_000
    tab = open_page(content)
    expect(tab.get_by_role("heading", name="The incident")).to_be_visible()
    assert not has_horizontal_overflow(tab)


@pytest.mark.parametrize(
    ("evidence", "gaps", "heading"),
    [
        ([simulate_scenario("healthy")], [], "No throttles recorded"),
        ([], [], "No throttles recorded"),
        (
            [replace(simulate_scenario("healthy"), scope_metrics=())],
            [],
            "No throttles recorded, but not everything could be checked",
        ),
        (
            [simulate_scenario("healthy")],
            ["No table is named cart."],
            "No throttles recorded, but not everything could be checked",
        ),
        ([], ["No table is named cart."], "No table was examined"),
    ],
)
def test_report_title_without_findings_reflects_coverage(evidence, gaps, heading):
    content = html.render_report([], evidence, gaps)
    assert f"<title>{heading}</title>" in content
    assert all(gap in content for gap in gaps)


def test_report_renders_finding_without_evidence():
    assert "there are no charts" in html.render_report(diagnose_table(simulate_scenario("hot-key")), [])


def test_report_masks_key_values_by_default(run_diagnose, tmp_path):
    report = tmp_path / "report.html"
    result = run_diagnose(simulate_hot_key("alice", "id"), "--html", report, "--json", "--fail-on", "high")
    assert result.exit_code == 1
    assert json.loads(result.stdout)["findings"][0]["cause"] == "hot_key"
    assert "Key 1" in report.read_text(encoding="utf-8")
    assert "alice" not in report.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("name", "message"), [("evidence.json", "would overwrite the evidence"), ("no/such.html", "Cannot write")]
)
def test_html_option_rejects_invalid_path_and_preserves_evidence(name, message, run_diagnose, tmp_path):
    result = run_diagnose(simulate_scenario("hot-key"), "--html", tmp_path / name)
    assert result.exit_code == 2
    assert message in result.stderr
    assert serialization.decode_evidence((tmp_path / "evidence.json").read_bytes()) == (
        simulate_scenario("hot-key"),
    )


def test_report_omits_peak_demand_for_micro_bursts():
    assert "Peak demand" in render_page(simulate_scenario("under-provisioned"))
    assert "Peak demand" not in render_page(simulate_scenario("micro-bursts"))


def test_report_marks_origin_change_and_caller_on_time_axis():
    evidence = simulate_evidence(SCENARIOS["back-pressure"], NOW)
    page = html.render_report(diagnose_table(evidence), [evidence])
    marks = re.findall(r'<svg x="([\d.]+)%"[^>]*><path class="mark (caller|change)"', page)
    assert [kind for _, kind in sorted(marks, key=lambda mark: float(mark[0]))] == ["change", "caller"]

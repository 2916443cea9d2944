"""Rules for the advice in every alert and full finding, checked on a grid of simulated incidents."""

import re
from itertools import product

import pytest

from tests.support.diagnosis_cases import (
    INDEX_WRITES,
    NOW,
    READS,
    START,
    WRITES,
    ScriptedLoad,
    simulate_incident,
)
from throttle_doctor.demo.scenario import ScriptedCaller, ScriptedChange
from throttle_doctor.diagnosis.diagnose import diagnose_table
from throttle_doctor.model.attribution import ChangeTool
from throttle_doctor.model.owner import Owner
from throttle_doctor.model.remedy import Cost
from throttle_doctor.notifications.render.alert import build_alert_blocks
from throttle_doctor.notifications.render.finding import build_finding_sections
from throttle_doctor.notifications.render.parts import format_plain_text
from throttle_doctor.notifications.render.remedy import format_cost_sentence
from throttle_doctor.notifications.render.word_limit import fit_to_word_limit

CALLER = "order-worker"
LOWER_PRICE_PATTERN = re.compile(r"\$([\d,.]+) a month,[^$.]*\$([\d,.]+)[^.]* if the peak stays(, since)?")


def iter_loads(end_minute):
    def make_step(before, during):
        return {START: before, -20: during, end_minute: before}

    surge, job, heat = make_step(100, 400), make_step(0, 900), make_step(0, 5_000)
    yield ScriptedLoad(surge, 150, on_demand_max=150)
    yield ScriptedLoad(surge, {START: 150, -6: 300}, scaling=(50, 9_000))
    yield ScriptedLoad(surge, 150, failed_condition_share=make_step(0, 0.8))
    yield ScriptedLoad(2, 5, job_demand=job, on_demand_max=100)
    yield ScriptedLoad(100, 400, job_demand=job, scaling=(50, 400))
    yield ScriptedLoad(100, 20_000, hot_demand=heat, hot_keys=("a",))
    yield ScriptedLoad(100, 20_000, hot_demand=heat)


def iter_attributions(scope):
    invocations = {START: 0, -20: 300_000}
    operation = "GetItem" if scope == READS else "PutItem"
    yield {"insights": True, "owner": Owner(stack="orders-prod")}
    yield {"callers": {CALLER: ScriptedCaller(invocations, scope, traced_operation=operation)}}
    yield {"callers": {CALLER: ScriptedCaller({START: 0, -20: 20}, scope, 60_000)}, "insights": True}
    deploy = ScriptedChange("ci", ChangeTool.TERRAFORM, deployed_function=CALLER)
    yield {"callers": {CALLER: ScriptedCaller(600, scope)}, "changes": {-22: deploy}}


@pytest.fixture(scope="module")
def diagnoses():
    """Return the evidence and findings of each incident in the grid."""
    incidents = [
        simulate_incident(load, scope, on_demand=on_demand, minutes=45, **attribution)
        for scope, on_demand, end_minute in [
            *product((READS, WRITES, INDEX_WRITES), [False], (1, -9)),
            (WRITES, True, 1),
        ]
        for load, attribution in product(iter_loads(end_minute), iter_attributions(scope))
    ]
    return [(evidence, findings) for evidence in incidents if (findings := diagnose_table(evidence))]


def format_alert(findings):
    return format_plain_text(fit_to_word_limit(build_alert_blocks(findings, NOW)))


def iter_texts(diagnoses):
    for _, findings in diagnoses:
        yield format_alert(findings)
        yield format_plain_text(build_finding_sections(findings[0]))


def test_advice_never_asks_to_find_caller_that_it_names(diagnoses):
    texts = [
        text for text in iter_texts(diagnoses) if re.search(f"(Caller|Suspect|deployed).* {CALLER}", text)
    ]
    assert sum("partition" in text or "hot key" in text for text in texts) > 20
    assert [text for text in texts if "find the caller" in text.lower()] == []


def test_advice_has_no_empty_section(diagnoses):
    for text in iter_texts(diagnoses):
        assert not [section for section in text.split("\n\n") if section.isupper() or not section.strip()]
    remedies = [remedy for _, findings in diagnoses for finding in findings for remedy in finding.remedies]
    assert any(remedy.title.startswith("Limit the concurrency") for remedy in remedies)
    for remedy in remedies:
        for snippet in remedy.infrastructure.by_tool.values() if remedy.infrastructure else ():
            assert any(line and not line.startswith(("#", "//")) for line in snippet.splitlines())


def test_price_is_never_lower_at_peak_without_reason(diagnoses):
    amounts = (-900, -40, 0, 40, 900)
    grid_texts = (format_cost_sentence(Cost(*pair)) for pair in product(amounts, amounts))
    texts = [text for text in (*iter_texts(diagnoses), *grid_texts) if "if the peak stays" in text]
    matches = [match for text in texts for match in LOWER_PRICE_PATTERN.finditer(text)]
    assert len(matches) > 20
    for match in matches:
        typical, peak = (float(amount.replace(",", "")) for amount in match.group(1, 2))
        assert peak >= typical or match[3] or "or adds" in match[0], match[0]


def test_alert_for_fixed_capacity_has_plain_increase_command(diagnoses):
    shortages = [
        findings
        for _, findings in diagnoses
        if findings[0].cause == "under_provisioned" and findings[0].ongoing
    ]
    assert len(shortages) > 20
    for findings in shortages:
        assert re.search("update-table .*CapacityUnits", format_alert(findings)), format_alert(findings)

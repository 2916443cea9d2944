"""Tests back pressure, in which a table's WriteThrottleEvents may or may not duplicate its index's."""

import pytest

from tests.support.diagnosis_cases import (
    INDEX_READS,
    INDEX_WRITES,
    READS,
    SURGE,
    WRITES,
    ScriptedLoad,
    make_series,
    make_series_case,
    make_simulated_case,
    parametrize_cases,
    with_metrics,
    with_traffic_series,
)
from throttle_doctor.model.limits import Limit
from throttle_doctor.symptoms.back_pressure import get_own_events

UNSATURATED, SATURATED = 300, 1_000  # rates against the table's 1,000 WCU


def make_back_pressure_case(rate, table_events, index_events, reason=Limit.PROVISIONED, own_reasons=0):
    return (
        make_series_case(rate, table_events, reason=None)
        .with_edit(with_metrics, WRITES, reasons={Limit.PROVISIONED: make_series(own_reasons)})
        .with_edit(with_traffic_series, INDEX_WRITES, 100, index_events, reason)
    )


OWN_EVENT_CASES = {
    "exact duplicates": (make_back_pressure_case(UNSATURATED, {-9: 700}, {-9: 700}), 0),
    "more duplicates than a sparse index has events": (
        make_back_pressure_case(UNSATURATED, {-9: 4_200}, {-9: 700}),
        0,
    ),
    "reason metrics give the table's own part": (
        make_back_pressure_case(SATURATED, {-9: 950}, {-9: 700}, own_reasons={-9: 250}),
        {-9: 250},
    ),
    "reason metrics cover all the table's events": (
        make_back_pressure_case(SATURATED, {-9: 950}, {-9: 700}, own_reasons={-9: 950}),
        {-9: 950},
    ),
    "own hot partition on an unsaturated table": (
        make_back_pressure_case(UNSATURATED, {-9: 760}, {-9: 700}, own_reasons={-9: 60}),
        {-9: 60},
    ),
    "no reasons, unsaturated table": (
        make_back_pressure_case(UNSATURATED, {-9: 4_200}, {-9: 700}, reason=None),
        0,
    ),
    "no reasons, saturated table keeps the excess": (
        make_back_pressure_case(SATURATED, {-9: 950}, {-9: 700}, reason=None),
        {-9: 250},
    ),
    "no reasons, fewer events than the index": (
        make_back_pressure_case(SATURATED, {-9: 250}, {-9: 700}, reason=None),
        {-9: 250},
    ),
    "no consumption, exact duplicates": (
        make_back_pressure_case(0, {-9: 700}, {-9: 700}),
        0,
    ),
    "no consumption, table keeps the excess": (
        make_back_pressure_case(0, {-9: 950}, {-9: 700}),
        {-9: 250},
    ),
    "the index's newest two minutes may be late": (
        make_back_pressure_case(UNSATURATED, {-9: 700}, {-9: 700, -2: 0}),
        0,
    ),
    "a saturated table keeps its newest minutes": (
        make_back_pressure_case(SATURATED, {-9: 700}, {-9: 700, -2: 0}),
        {-2: 700},
    ),
    "events long after the index's last": (
        make_back_pressure_case(UNSATURATED, {-20: 700}, {-20: 700, -12: 0}),
        {-12: 700},
    ),
    "events before the index's first": (
        make_back_pressure_case(SATURATED, {-30: 80, -25: 0, -9: 700}, {-9: 700}),
        {-30: 80, -25: 0},
    ),
}


@parametrize_cases(("case", "expected"), OWN_EVENT_CASES)
def test_get_own_events_excludes_duplicates_of_index_events(case, expected):
    assert get_own_events(case.build_evidence(), WRITES) == make_series(expected)


def test_get_own_events_does_not_deduplicate_reads():
    case = make_series_case(SATURATED, {-9: 700}, None, READS).with_edit(
        with_traffic_series, INDEX_READS, 100, {-9: 700}, None
    )
    assert get_own_events(case.build_evidence(), READS) == make_series({-9: 700})


@pytest.mark.parametrize("duplicate_events", [True, False], ids=["duplicates", "no duplicates"])
@pytest.mark.parametrize("reasons", [True, False], ids=["reasons", "no reasons"])
@pytest.mark.parametrize("table_demand", [400, 3_000], ids=["dense index", "sparse index"])
def test_back_pressure_yields_one_finding_with_index_event_count(duplicate_events, reasons, table_demand):
    table = {WRITES: ScriptedLoad(table_demand, capacity=5_000)}
    case = make_simulated_case(
        ScriptedLoad(SURGE, capacity=150),
        INDEX_WRITES,
        table,
        duplicate_events=duplicate_events,
        reason_metrics=reasons,
    )
    finding = case.get_finding()
    assert (finding.scope, finding.back_pressure) == (INDEX_WRITES, True)
    assert finding.throttle_events == sum(
        case.build_evidence().get_metrics(INDEX_WRITES).throttle_events.values()
    )


def test_findings_are_ranked_without_duplicate_events():
    case = make_back_pressure_case(SATURATED, {-9: 32_000}, {-9: 24_000}, own_reasons={-9: 8_000})
    counts = [(finding.scope, finding.throttle_events) for finding in case.get_findings()]
    assert counts == [(INDEX_WRITES, 9 * 24_000), (WRITES, 9 * 8_000)]


def test_finding_is_early_and_low_confidence_before_index_events_arrive():
    finding = make_back_pressure_case(UNSATURATED, {-2: 700}, 0).get_finding()
    assert (finding.early, finding.confidence) == (True, "low")


@parametrize_cases(
    ("table_events", "expected"),
    {
        "80 table events per index event": (80, 0),
        "130 table events per index event": (130, 129),
    },
)
def test_get_own_events_bounds_duplicates_without_reason_metrics(table_events, expected):
    evidence = make_back_pressure_case(
        UNSATURATED, {-20: table_events}, {-20: 1}, reason=None
    ).build_evidence()
    assert set(get_own_events(evidence, WRITES).values()) == ({expected} - {0})

"""Contributor Insights key data distinguishes the causes of a hot partition."""

import re

import pytest
from msgspec.structs import replace

from tests.support.diagnosis_cases import (
    INDEX_WRITES,
    READS,
    START,
    WRITES,
    ScriptedLoad,
    make_series_case,
    make_simulated_case,
    parametrize_cases,
    with_keys,
    with_resource,
    with_traffic_series,
)
from throttle_doctor.diagnosis.causes.key_remedies import estimate_hot_key_load
from throttle_doctor.model.evidence import KeyReport
from throttle_doctor.model.limits import Limit

# Ten minutes with 1,000 throttle events in each.
HOT_PARTITION_CASE = make_series_case(1_200, {-10: 1_000}, Limit.KEY_RANGE, capacity=9_000)


def build_steady_keys(*counts):
    return [{-10: count} for count in counts]


def build_rotating_keys(count, minutes=10):
    return [{minute: count, minute + 1: 0} for minute in range(-10, -10 + minutes)]


def build_key_case(*keys, **report):
    return HOT_PARTITION_CASE.with_edit(with_keys, *keys, **report)


def build_accessed_key_case(count):
    case = make_series_case(1_200, {-10: 1_000}, Limit.KEY_RANGE, INDEX_WRITES, capacity=9_000)
    return case.with_edit(with_keys, accessed=build_steady_keys(count), index="by-status")


CAUSE_CASES = {
    "one key with 52% of events": (build_key_case(*build_steady_keys(520)), "hot_key", "high"),
    "one key with 48% of events": (
        build_key_case(*build_steady_keys(480)),
        "rolling_hot_partition",
        "medium",
    ),
    "nine keys with 6% each are summed": (build_key_case(*build_steady_keys(*[60] * 9)), "hot_key", "high"),
    "keys with 4% each are ignored": (
        build_key_case(*build_steady_keys(450, 40, 40)),
        "rolling_hot_partition",
        "medium",
    ),
    "one key in 6 of 10 minutes": (
        build_key_case({-10: 950, -4: 0}, *build_rotating_keys(10)),
        "hot_key",
        "high",
    ),
    "one key in 5 of 10 minutes": (
        make_series_case(1_200, {-10: 1_000, -5: 500}, Limit.KEY_RANGE, capacity=9_000).with_edit(
            with_keys, {-10: 950, -5: 0}, *build_rotating_keys(10)
        ),
        "rolling_hot_partition",
        "high",
    ),
    "three minutes of key data": (build_key_case({-3: 900}), "hot_key", "high"),
    "two minutes of key data": (build_key_case({-2: 900}), "hot_key", "medium"),
    "one minute of key data": (build_key_case({-1: 900}), "hot_partition", "medium"),
    "a new key with 6% in each minute": (
        build_key_case(*build_rotating_keys(60)),
        "rolling_hot_partition",
        "high",
    ),
    "a new key with 4% in each minute": (build_key_case(*build_rotating_keys(40)), "hot_partition", "medium"),
    "rotating keys and a recurring key with 18%": (
        build_key_case(*build_steady_keys(180), *build_rotating_keys(700)),
        "rolling_hot_partition",
        "high",
    ),
    "rotating keys and a recurring key with 22%": (
        build_key_case(*build_steady_keys(220), *build_rotating_keys(700)),
        "rolling_hot_partition",
        "medium",
    ),
    "index key above half the partition limit": (
        build_accessed_key_case(95_000),
        "hot_key",
        "high",
    ),
    "index key below half the partition limit": (build_accessed_key_case(85_000), "hot_partition", "high"),
}


@parametrize_cases(("case", "cause", "confidence"), CAUSE_CASES)
def test_key_data_distinguishes_hot_key_from_rolling_hot_partition(case, cause, confidence):
    finding = case.get_finding()
    assert (finding.cause, finding.confidence) == (cause, confidence)


def test_finding_lists_ten_hottest_keys():
    assert len(build_key_case(*build_steady_keys(*[80] * 12)).get_finding().keys) == 10


def test_estimate_hot_key_load_adds_bounded_margin_to_likely_demand():
    symptom = make_series_case(1_000, {-10: 900_000}, Limit.KEY_RANGE, capacity=9_000).get_symptom()
    assert 1.2 < estimate_hot_key_load(symptom, share=1) / symptom.demand.likely_peak < 2


MIXED_DIRECTION_CASES = {
    "read events at 45% of write events": (450, 900, "hot_key", "high"),
    "read events at 55% of write events": (550, 900, "hot_key", "medium"),
    "key count at 108% of write events": (3_000, 1_080, "hot_key", "medium"),
    "key count at 115% of write events": (3_000, 1_150, "rolling_hot_partition", "medium"),
}


@parametrize_cases(("read_events", "count", "cause", "confidence"), MIXED_DIRECTION_CASES)
def test_hot_key_allows_for_key_counts_combining_reads_and_writes(read_events, count, cause, confidence):
    case = build_key_case(*build_steady_keys(count)).with_edit(
        with_traffic_series, READS, 100, {-10: read_events}, Limit.PROVISIONED
    )
    [writes] = [finding for finding in case.get_findings() if finding.scope == WRITES]
    assert (writes.cause, writes.confidence) == (cause, confidence)


def test_hot_key_matches_despite_rotating_keys_in_other_direction():
    writes = ScriptedLoad(100, 9_000, hot_demand={START: 0, -20: 1_500}, hot_keys=("a",))
    reads = ScriptedLoad(100, 9_000, hot_demand={START: 0, -20: 9_000})
    findings = make_simulated_case(writes, others={READS: reads}, insights=True).get_findings()
    assert {finding.scope: finding.cause for finding in findings}[WRITES] == "hot_key"


ONE_ITEM, COLLECTION, UNDETERMINED = (True, False), (False, True), (False, False)

SORT_KEY_RULE_CASES = {
    "top item with 55% of the key's events": (
        build_key_case(*build_steady_keys(900), items=build_steady_keys(495)),
        ONE_ITEM,
    ),
    "top item with 45% of the key's events": (
        build_key_case(*build_steady_keys(900), items=build_steady_keys(405)),
        COLLECTION,
    ),
    "with no sort key a key is one item": (
        build_key_case(*build_steady_keys(900)).with_edit(with_resource, sort_key=()),
        ONE_ITEM,
    ),
    "an LSI keeps a collection in one partition": (
        build_key_case(*build_steady_keys(900), items=build_steady_keys(9)).with_scenario(local_index=True),
        UNDETERMINED,
    ),
    "no data from the sort key rule": (build_key_case(*build_steady_keys(900)), UNDETERMINED),
}


@parametrize_cases(("case", "expected"), SORT_KEY_RULE_CASES)
def test_hot_key_proposes_waiting_for_split_only_for_item_collection(case, expected):
    finding = case.get_finding()
    is_one_item = "a single item" in " ".join(finding.why)
    may_split = any("split the partition" in remedy.title for remedy in finding.remedies)
    assert (finding.cause, (is_one_item, may_split)) == ("hot_key", expected)


@parametrize_cases(("failed", "state"), {"failed": (True, "failed"), "disabled": (False, "is off")})
def test_hot_partition_proposes_contributor_insights_only_when_disabled(failed, state):
    finding = HOT_PARTITION_CASE.with_edit(
        replace, key_reports=(KeyReport(None, None, failed=failed),)
    ).get_finding()
    calls = [call.operation for remedy in finding.remedies for call in remedy.calls]
    assert f"Contributor Insights {state}" in " ".join(finding.why)
    assert calls == ([] if failed else ["UpdateContributorInsights"])


@pytest.mark.parametrize("on_demand", [False, True], ids=["provisioned", "on-demand"])
@pytest.mark.parametrize(
    ("used_rate", "total_capacity"), [(1_200, 728), (1_200, 1_200), (1_260, 1_290), (1_200, 1_300)]
)
def test_usage_sentence_omits_capacity_unless_above_usage(used_rate, total_capacity, on_demand):
    case = make_series_case(
        used_rate,
        {-10: 1_000},
        Limit.KEY_RANGE,
        on_demand=on_demand,
        capacity=total_capacity,
        warm=total_capacity,
    )
    matches = re.findall(
        r"used about ([\d,]+) .*? of the ([\d,]+) that it can serve", " ".join(case.get_finding().why)
    )
    assert matches == ([("1,200", "1,300")] if total_capacity == 1_300 else [])

"""Distinguishes traffic that exceeded warm throughput from one hot partition on a busy on-demand table."""

from tests.support.diagnosis_cases import READS, START, get_only_finding, make_series_case, parametrize_cases
from throttle_doctor.model.limits import Limit

ONGOING_EVENTS, ENDED_EVENTS = {-20: 9_000}, {-20: 9_000, -10: 0}
RAMP, LIKELY_RAMP = ("on_demand_ramp", "high"), ("on_demand_ramp", "medium")
HOT_PARTITION, LIKELY_HOT_PARTITION = ("hot_partition", "high"), ("hot_partition", "medium")


def build_step_case(baseline_rate, onset_rate, warm, later_rates=None, events=ONGOING_EVENTS, **settings):
    rate = {START: baseline_rate, -20: onset_rate} | (later_rates or {})
    return make_series_case(rate, events, Limit.KEY_RANGE, on_demand=True, warm=warm, **settings)


NEAR_WARM_THROUGHPUT_CASES = {
    "large rise to 72% of warm throughput": (build_step_case(1_000, 7_200, 10_000), RAMP),
    "large rise to 68% of warm throughput": (build_step_case(1_000, 6_800, 10_000), LIKELY_RAMP),
    "rise of 25% plus 1,600 units": (build_step_case(4_800, 7_600, 10_000), RAMP),
    "rise of 25% plus 1,400 units": (
        build_step_case(4_800, 7_400, 10_000),
        LIKELY_HOT_PARTITION,
    ),
    "small rise to 93% of warm throughput": (build_step_case(8_800, 9_300, 10_000), LIKELY_RAMP),
    "small rise to 91% of warm throughput": (build_step_case(8_800, 9_100, 10_000), LIKELY_HOT_PARTITION),
    "warm throughput reached only briefly": (
        build_step_case(8_800, 9_500, 10_000, later_rates={-16: 8_900}),
        LIKELY_HOT_PARTITION,
    ),
    "higher rate after a partition split is ignored": (
        build_step_case(5_500, 6_500, 10_000, later_rates={-17: 9_500}),
        LIKELY_HOT_PARTITION,
    ),
    "one outlier at the onset is ignored": (
        build_step_case(5_500, 9_500, 10_000, later_rates={-18: 6_500}),
        LIKELY_HOT_PARTITION,
    ),
}

BELOW_CURRENT_WARM_THROUGHPUT_CASES = {
    "warm throughput under 4 times the served rate": (build_step_case(500, 5_000, 19_000), LIKELY_RAMP),
    "warm throughput over 4 times the served rate": (
        build_step_case(500, 5_000, 21_000),
        LIKELY_HOT_PARTITION,
    ),
    "any warm throughput after throttling has ended": (
        build_step_case(500, 5_000, 40_000, events=ENDED_EVENTS),
        LIKELY_RAMP,
    ),
    "small step, then a much higher served rate": (
        build_step_case(3_500, 4_000, 14_000, later_rates={-10: 7_000}, events=ENDED_EVENTS),
        LIKELY_RAMP,
    ),
    "small step, then a rise within one partition's limit": (
        build_step_case(3_500, 4_000, 14_000, later_rates={-10: 4_500}, events=ENDED_EVENTS),
        LIKELY_HOT_PARTITION,
    ),
}

BELOW_NEW_TABLE_THROUGHPUT_CASES = {
    "2,900 writes on a new table": (build_step_case(100, 2_900, 4_000), RAMP),
    "2,700 writes on a new table": (build_step_case(100, 2_700, 4_000), LIKELY_HOT_PARTITION),
    "writes rise by the partition limit": (build_step_case(100, 1_100, 4_000), HOT_PARTITION),
    "reads rise by the partition limit": (build_step_case(100, 3_100, 12_000, scope=READS), HOT_PARTITION),
    "a provisioned table has no ramp": (
        make_series_case({START: 100, -20: 3_900}, ONGOING_EVENTS, Limit.KEY_RANGE, capacity=9_000),
        LIKELY_HOT_PARTITION,
    ),
}


@parametrize_cases(
    ("case", "expected"),
    NEAR_WARM_THROUGHPUT_CASES | BELOW_CURRENT_WARM_THROUGHPUT_CASES | BELOW_NEW_TABLE_THROUGHPUT_CASES,
)
def test_on_demand_ramp_is_distinguished_from_hot_partition(case, expected):
    finding = case.get_finding()
    assert (finding.cause, finding.confidence) == expected


@parametrize_cases(
    ("case", "limit"),
    {
        "near warm throughput": (build_step_case(1_000, 9_000, 10_000), 10_000),
        "onset rate if warm throughput has grown": (
            build_step_case(500, 5_000, 19_000, later_rates={-18: 5_200, -17: 5_400, -16: 6_500}),
            5_200,
        ),
    },
)
def test_on_demand_ramp_reports_limit_at_throttle_time(case, limit):
    assert case.get_finding().capacity == limit


def test_on_demand_ramp_matches_launch_without_earlier_datapoints():
    launch = make_series_case({-20: 3_400}, {-20: 90_000}, Limit.KEY_RANGE, on_demand=True)
    assert get_only_finding(launch.build_evidence()).cause == "on_demand_ramp"

"""Tests the start of the rise that led to throttling, and the baseline rate before it."""

from tests.support.diagnosis_cases import NOW_MINUTE, START, make_series_case, parametrize_cases


def get_baseline(rate):
    return make_series_case({**rate, -10: 1_000}, {-10: 900}).get_symptom().baseline


RISE_CASES = {
    "30% above the baseline is a rise": ({START: 100, -18: 130}, -18),
    "20% above the baseline is normal variation": ({START: 100, -18: 120}, -10),
    "one minute's dip does not end a rise": ({START: 100, -18: 300, -14: 100, -13: 300}, -18),
    "a two-minute dip ends a rise": ({START: 100, -18: 300, -15: 100, -13: 300}, -13),
}


@parametrize_cases(("rate", "minute"), RISE_CASES)
def test_baseline_rise_start(rate, minute):
    assert get_baseline(rate).rise_start == NOW_MINUTE + minute


@parametrize_cases(
    ("rate", "expected"),
    {
        "lower rate for 16 of 30 minutes": ({START: 200, -26: 100}, 100),
        "lower rate for 14 of 30 minutes": ({START: 200, -24: 100}, 200),
        "no datapoints means idle": ({START: 0}, 0),
        "idle before 8 minutes on burst credit": ({START: 0, -18: 1_000}, 0),
        "no datapoints before 12 steady minutes": ({START: 0, -22: 100}, 100),
    },
)
def test_baseline_rate(rate, expected):
    assert get_baseline(rate).rate == expected

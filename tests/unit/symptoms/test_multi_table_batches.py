"""Uncounted requests are inferred to be batches only if nothing else explains them."""

from msgspec.structs import replace

from tests.support.diagnosis_cases import (
    INDEX_WRITES,
    WRITES,
    make_series,
    make_series_case,
    parametrize_cases,
    with_metrics,
)
from throttle_doctor.model.evidence import EvidenceSource, MissingSource
from throttle_doctor.model.limits import WRITE
from throttle_doctor.symptoms.multi_table_batches import infer_multi_table_batches


def build_case(uncounted, throttled_calls=0):
    """Return a case with 1,000 counted calls, `uncounted` other samples and 600 events in each minute."""
    return (
        make_series_case(100, {-10: 600})
        .with_edit(with_metrics, WRITES, consumed_samples=make_series(1_000 + uncounted))
        .with_edit(replace, served_requests={"PutItem": make_series(1_000)})
        .with_edit(replace, throttled_requests={"PutItem": make_series({-10: throttled_calls})})
    )


def with_index_events(case):
    return case.with_edit(with_metrics, INDEX_WRITES, throttle_events=make_series({-10: 600}))


@parametrize_cases(
    ("case", "has_batches"),
    {
        "2.4% of the samples are uncounted": (build_case(25), True),
        "1.5% of the samples are uncounted": (build_case(15), False),
        "1.25 events for each throttled call": (build_case(200, 480), True),
        "1.15 events for each throttled call": (build_case(200, 520), False),
        "a throttled index, and more than idle zeros": (with_index_events(build_case(90)), True),
        "a throttled index, and only idle zeros": (with_index_events(build_case(70)), False),
        "request counts could not be read": (
            build_case(200).with_edit(replace, gaps=(MissingSource(EvidenceSource.REQUESTS, "denied"),)),
            False,
        ),
    },
)
def test_infer_multi_table_batches_requires_uncounted_requests_and_partial_throttling(case, has_batches):
    assert bool(infer_multi_table_batches(case.build_evidence(), WRITE)) is has_batches

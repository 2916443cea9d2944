"""Confidence drops only for missing or late evidence that the cause depends on."""

from msgspec.structs import replace

from tests.support.diagnosis_cases import (
    START,
    IncidentCase,
    make_series_case,
    parametrize_cases,
    with_late_traffic,
)
from throttle_doctor.demo.scenarios import SCENARIOS
from throttle_doctor.model.evidence import EvidenceSource, MissingSource

# Besides EvidenceSource.TRAFFIC, which every cause requires.
REQUIRED_SOURCES = {
    "under-provisioned": {EvidenceSource.SCALING_TARGETS},
    "autoscaling-at-max": {EvidenceSource.SCALING_TARGETS},
    "autoscaling-suspended": {EvidenceSource.SCALING_TARGETS},
    "capacity-lowered": {EvidenceSource.SCALING_ACTIVITIES},
    "hot-key": {EvidenceSource.KEYS},
    "rolling-hot-partition": {EvidenceSource.KEYS},
    "hot-partition": set(),
    "micro-bursts": set(),
    "on-demand-ramp": set(),
    "on-demand-cap": set(),
    "table-quota": set(),
    "provisioned-quota": set(),
}


@parametrize_cases(("name", "sources"), {name: (name, sources) for name, sources in REQUIRED_SOURCES.items()})
def test_confidence_drops_only_for_gap_in_required_source(name, sources):
    def get_confidence_without(source):
        return (
            IncidentCase(SCENARIOS[name])
            .with_edit(replace, gaps=(MissingSource(source, "denied"),))
            .get_finding()
            .confidence
        )

    assert {source for source in EvidenceSource if get_confidence_without(source) != "high"} == {
        EvidenceSource.TRAFFIC,
        *sources,
    }


def build_onset_case(minutes_ago, rate=1_000):
    return make_series_case({START: 300, -minutes_ago: rate}, {-minutes_ago: 9_000})


ONSET_CASES = {
    "one throttled minute is early": (build_onset_case(1), True, "medium"),
    "second minute at the limit": (build_onset_case(2), False, "high"),
    "second minute partly counted": (
        build_onset_case(2).with_edit(with_late_traffic, counted=0.4),
        True,
        "medium",
    ),
    "complete minute between the first and the newest": (
        build_onset_case(3).with_edit(with_late_traffic, counted=0.4),
        False,
        "high",
    ),
    "consumption missing for four minutes": (
        build_onset_case(4).with_edit(with_late_traffic, missing=4),
        True,
        "medium",
    ),
    "consumption missing for five minutes": (
        build_onset_case(5).with_edit(with_late_traffic, missing=5),
        False,
        "low",
    ),
}


@parametrize_cases(("case", "early", "confidence"), ONSET_CASES)
def test_finding_is_early_until_one_minute_shows_limit(case, early, confidence):
    finding = case.get_finding()
    assert (finding.cause, finding.early, finding.confidence) == ("under_provisioned", early, confidence)

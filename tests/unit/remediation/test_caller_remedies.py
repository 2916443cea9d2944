"""A remedy for a hot partition addresses the job or the caller that the origin identifies."""

import pytest

from tests.support.diagnosis_cases import (
    READS,
    START,
    WRITES,
    ScriptedLoad,
    get_only_finding,
    simulate_incident,
)
from throttle_doctor.demo.scenario import ScriptedCaller


def get_first_remedy(load, scope=WRITES, **scenario):
    return get_only_finding(simulate_incident(load, scope, on_demand=True, **scenario)).remedies[0]


@pytest.mark.parametrize(
    ("hot_keys", "title"),
    [
        ((), "Shuffle the job's input, or pace it to under 1,000 write units/s, and turn on"),
        (("a",), "Pace the job to under 1,000 write units/s."),
    ],
)
def test_batch_job_on_hot_partition_is_shuffled_unless_one_key_is_hot(hot_keys, title):
    load = ScriptedLoad(0, hot_demand={START: 0, -20: 2_500}, hot_keys=hot_keys, operation="BatchWriteItem")
    assert get_first_remedy(load, insights=bool(hot_keys)).title.startswith(title)


@pytest.mark.parametrize(("traced_operation", "is_suspect"), [("Query", False), (None, True)])
def test_reader_of_hot_partition_is_named(traced_operation, is_suspect):
    load = ScriptedLoad(20, hot_demand={START: 0, -20: 5_000}, hot_keys=("a",), operation="Query")
    poller = ScriptedCaller({START: 1_200, -20: 300_000}, READS, traced_operation=traced_operation)
    remedy = get_first_remedy(load, READS, callers={"compactor": poller})
    assert remedy.title.startswith("Make compactor read or poll less, with backoff, to stay under 3,000")
    assert any("only a suspect" in caution for caution in remedy.cautions) == is_suspect


def test_lock_poller_is_named():
    load = ScriptedLoad(
        {START: 100, -20: 400}, on_demand_max=150, failed_condition_share={START: 0, -20: 0.8}
    )
    poller = ScriptedCaller({START: 600, -20: 2_400}, WRITES)
    remedy = get_first_remedy(load, callers={"scheduler": poller})
    assert remedy.title == "Make scheduler poll less, with backoff between tries."

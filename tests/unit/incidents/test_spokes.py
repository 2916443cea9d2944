from datetime import timedelta

from hypothesis import given
from hypothesis import strategies as st

from tests.support.incident_scenario import START
from throttle_doctor.incidents.spokes import (
    ProbeError,
    SpokeAccount,
    record_heartbeat,
    record_missed_heartbeat,
    record_sweep_result,
)
from throttle_doctor.notifications.spoke_policy import SpokeChange, evaluate_spoke_notification

HEALTHY, DENIED, NO_HEARTBEAT, REMOVED = (True, None), (True, "Denied."), (False, None), (False, "Denied.")


def run_scenario(*rounds):
    """Run `rounds` five minutes apart. Each round lists the state of every Region."""
    account, notifications = SpokeAccount("444455556666"), []
    for round_index, states in enumerate(rounds):
        now = START + timedelta(minutes=5 * round_index)
        for region, (has_heartbeat, failure_reason) in zip("ab", states, strict=False):
            account = (
                record_heartbeat(account, region, now)
                if has_heartbeat
                else record_missed_heartbeat(account, region, now, now)
            )
            account, notification = evaluate_spoke_notification(
                record_sweep_result(account, region, now, failure_reason and ProbeError(failure_reason)), now
            )
            notifications += [notification] if notification else []
    return account, notifications


def get_notifications(*rounds):
    return [(notification.change, "".join(notification.regions)) for notification in run_scenario(*rounds)[1]]


def test_single_failed_sweep_or_missed_heartbeat_is_not_notified():
    assert get_notifications([HEALTHY], [DENIED], [HEALTHY], [NO_HEARTBEAT], [NO_HEARTBEAT], [HEALTHY]) == []


def test_unreadable_spoke_with_heartbeats_is_notified_daily_and_never_expires():
    assert get_notifications(*[[DENIED]] * (2 * 288 + 2)) == [("unreachable", "a")] * 3


def test_silent_spoke_that_becomes_unreadable_is_notified_again_before_expiry():
    rounds = [[HEALTHY], *[[NO_HEARTBEAT]] * 6, *[[REMOVED]] * 300]
    assert (get_notifications(*rounds), run_scenario(*rounds)[0].spokes) == ([("unreachable", "a")] * 2, {})


def test_unreachable_region_does_not_block_recovery_of_another():
    rounds = [[HEALTHY, HEALTHY], *[[DENIED, REMOVED]] * 2, *[[HEALTHY, REMOVED]] * 300]
    assert get_notifications(*rounds) == [("unreachable", "ab"), ("reachable", "a")]
    assert list(run_scenario(*rounds)[0].spokes) == ["a"]


@given(st.lists(st.tuples(*[st.sampled_from([HEALTHY, DENIED, NO_HEARTBEAT, REMOVED])] * 2), max_size=30))
def test_last_spoke_notification_matches_final_state(rounds):
    _, notifications = run_scenario([HEALTHY, HEALTHY], *rounds, *[[HEALTHY, NO_HEARTBEAT]] * 5)
    last_change_by_region = {
        region: notification.change for notification in notifications for region in notification.regions
    }
    assert (
        last_change_by_region.get("a") is not SpokeChange.UNREACHABLE
        and last_change_by_region["b"] is SpokeChange.UNREACHABLE
    )

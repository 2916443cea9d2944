from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.support.incident_scenario import START, IncidentScenario, make_rejection_finding
from throttle_doctor.incidents.lifecycle import update_ownership
from throttle_doctor.model.messages import Channel, Message
from throttle_doctor.model.owner import Owner, Ownership
from throttle_doctor.notifications.ordering import sort_by_priority
from throttle_doctor.notifications.rate_limits import (
    MAX_BURST_MESSAGES,
    consume_token,
    count_available_tokens,
)
from throttle_doctor.notifications.teams import has_team_missed_notification


def make_message(incident_id, revision, priority):
    return Message(
        channel=Channel.EMAIL, body="", incident_id=incident_id, revision=revision, priority=(priority,)
    )


def test_sort_by_priority_puts_worst_incident_first_in_revision_order():
    recovery, relapse, other = make_message("a", 1, 0), make_message("a", 2, 9), make_message("b", 1, 5)
    assert sort_by_priority([other, relapse, recovery]) == [recovery, relapse, other]


@given(st.lists(st.integers(0, 28 * 60), min_size=1, max_size=200))
def test_rate_limit_allows_at_most_20_messages_in_28_minutes(seconds):
    refilled_at, sent_count = None, 0
    for now in (START + timedelta(seconds=second) for second in sorted(seconds)):
        while count_available_tokens(refilled_at, now):
            refilled_at, sent_count = consume_token(refilled_at, now), sent_count + 1
    assert 6 <= sent_count <= 20


def test_sort_by_priority_alternates_between_accounts():
    def make_account_message(account, name, priority):
        return replace(make_message(name, 1, priority), attributes={"account": (account,)})

    burst = [make_account_message("noisy", f"table-{number}", 100 + number) for number in range(50)]
    low, lowest, recovered = (
        make_account_message("quiet", "a", 2),
        make_account_message("quiet", "b", 1),
        make_account_message("third", "c", 0),
    )
    ordered = sort_by_priority([recovered, lowest, low, *burst])
    assert (ordered[:4], ordered[-1]) == ([burst[-1], low, burst[-2], lowest], recovered)


def test_rate_limit_ignores_refill_time_from_wrong_clock():
    assert count_available_tokens(START + timedelta(minutes=24), START) == 0
    assert count_available_tokens(START + timedelta(minutes=25), START) == MAX_BURST_MESSAGES
    assert consume_token(START + timedelta(hours=2), START) == consume_token(None, START)


@pytest.mark.parametrize(("minutes", "is_forwarded"), [(59, True), (60, False)])
def test_missed_notification_expires_for_new_team_after_one_hour(minutes, is_forwarded):
    scenario = IncidentScenario()
    scenario.rejections = [make_rejection_finding(START, cause="provisioned_quota")]
    scenario.run_analysis()
    incident = update_ownership(scenario.latest, Ownership(Owner("payments")))
    assert has_team_missed_notification(incident, START + timedelta(minutes=minutes)) is is_forwarded

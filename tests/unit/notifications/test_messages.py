import json
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.support.incident_scenario import ORDERS, IncidentScenario, make_rejection_finding
from throttle_doctor.incidents.history import NotificationType
from throttle_doctor.incidents.lifecycle import CloseReason
from throttle_doctor.model.finding import RecoverySummary
from throttle_doctor.model.level import Level
from throttle_doctor.model.messages import Channel
from throttle_doctor.model.remedy import Remedy
from throttle_doctor.notifications.ordering import sort_by_priority
from throttle_doctor.notifications.render.chat import encode_notification
from throttle_doctor.notifications.render.digest import build_digest, take_digest_batch
from throttle_doctor.notifications.render.messages import build_messages
from throttle_doctor.notifications.render.notification import format_subject
from throttle_doctor.notifications.render.parts import format_plain_text
from throttle_doctor.notifications.render.stack_ref import StackRef
from throttle_doctor.report.postmortem import build_postmortem, build_postmortem_sections
from throttle_doctor.storage import items

STACK_REF = StackRef("throttle-doctor", "eu-west-1")
RECOVERY_SUMMARY = RecoverySummary(
    "Capacity was raised from 100 to 400 WCU.", Remedy("Lower the table to 250 WCU.")
)
MAX_SNS_BYTES = 256 * 1024


@pytest.fixture(scope="module")
def lifecycle_scenario():
    scenario = IncidentScenario()
    scenario.simulate_throttling(5)
    scenario.simulate_throttling(5, severity=Level.HIGH)
    scenario.simulate_throttling(5, cause="hot_key", headline="writes throttled, one key is hot")
    scenario.simulate_throttling(60, cause="hot_key", headline="writes throttled, one key is hot")
    scenario.simulate_quiet_period(15)
    scenario.simulate_throttling(2)
    scenario.rejections.append(make_rejection_finding(scenario.now))
    scenario.simulate_quiet_period(1)
    for _ in range(2):
        scenario.fail_analysis()
        scenario.now += timedelta(minutes=2)
    scenario.run_analysis()
    scenario.close_incident(CloseReason.DELETED)
    return scenario


@pytest.fixture(scope="module")
def notifications_by_type(lifecycle_scenario):
    """One notification of each type."""
    easing_scenario = IncidentScenario()
    easing_scenario.simulate_throttling(5)
    eased = easing_scenario.simulate_throttling(10, severity=Level.LOW)
    return {notification.kind: notification for notification in (*lifecycle_scenario.notifications, eased)}


def build_message(notification, channel=Channel.EMAIL, stack_ref=STACK_REF):
    reviews = (
        [(notification.findings[0], RECOVERY_SUMMARY)]
        if notification.kind is NotificationType.RECOVERED
        else []
    )
    return build_messages(notification, [channel], stack_ref, reviews)[0]


def measure_message(message):
    return len(message.body.encode()) + len(json.dumps(message.attributes))


@pytest.mark.parametrize("change", NotificationType)
def test_email_matches_snapshot(notifications_by_type, change, snapshot):
    message = build_message(notifications_by_type[change])
    assert f"{message.subject}\n\n{message.body}" == snapshot


@pytest.mark.parametrize("channel", [Channel.CHAT, Channel.EVENT])
def test_json_message_matches_snapshot(notifications_by_type, channel, snapshot):
    message = build_message(notifications_by_type[NotificationType.RECOVERED], channel)
    assert json.loads(encode_notification(message) if channel is Channel.CHAT else message.body) == snapshot


def test_digest_matches_snapshot(notifications_by_type, snapshot):
    medium_notification = IncidentScenario(replace(ORDERS, name="users")).simulate_throttling(5)
    message = build_digest(
        sort_by_priority(
            map(
                build_message,
                [
                    medium_notification,
                    notifications_by_type[NotificationType.OPENED],
                    notifications_by_type[NotificationType.WORSENED],
                ],
            )
        ),
        STACK_REF,
    )
    assert f"{message.subject}\n\n{message.body}" == snapshot


def test_digest_of_closed_incidents_does_not_claim_recovery():
    scenarios = [IncidentScenario(replace(ORDERS, name=name)) for name in ("orders", "users")]
    closed = [
        build_message(scenario.simulate_throttling(5) and scenario.close_incident(CloseReason.NO_DATA))
        for scenario in scenarios
    ]
    assert build_digest(closed, STACK_REF).subject == "[closed] Digest of 2 incidents"


def test_recovery_message_omits_link_without_public_console(notifications_by_type):
    notification = notifications_by_type[NotificationType.RECOVERED]
    isolated = replace(
        notification, findings=[replace(finding, partition="aws-iso") for finding in notification.findings]
    )
    assert "Graphs:" in build_message(notification).body
    assert "Graphs:" not in build_message(isolated).body


def test_postmortem_text_matches_snapshot(lifecycle_scenario, snapshot):
    assert (
        format_plain_text(build_postmortem_sections(build_postmortem(lifecycle_scenario.latest_with_history)))
        == snapshot
    )


def test_footer_command_includes_non_default_stack(notifications_by_type):
    body = build_message(
        notifications_by_type[NotificationType.OPENED], stack_ref=StackRef("hub", "us-east-1")
    ).body
    assert body.endswith(" --stack hub --region us-east-1\n")


@given(name=st.from_regex(r"[\w.-]{3,255}", fullmatch=True), headline=st.text(max_size=400))
def test_format_subject_satisfies_sns_constraints(name, headline):
    text = format_subject(
        IncidentScenario(replace(ORDERS, name=name)).simulate_throttling(1, headline=headline)
    )
    assert len(text) < 100 and text.isascii() and text.isprintable() and text.startswith("[medium] ")


def test_format_subject_truncates_long_name_in_middle_and_keeps_cause():
    text = format_subject(
        IncidentScenario(replace(ORDERS, name=f"prod-{'x' * 243}-1A2B3C")).simulate_throttling(1)
    )
    assert text.startswith("[medium] prod-") and text.endswith(
        "-1A2B3C: writes throttled, the table needs more capacity"
    )


def test_week_long_incident_on_20_indexes_fits_size_limits():
    scenario = IncidentScenario(replace(ORDERS, name="t" * 255))
    indexes = [f"{number:02}".ljust(255, "i") for number in range(20)]
    for hour in range(7 * 24):
        verbose_fields = {
            "why": (f"{hour} " * 3000,),
            "headline": indexes[hour % 20],
            "cause": f"cause_{hour % 13}",
        }
        scenario.simulate_throttling(60, indexes[hour % 20], **verbose_fields)
    assert len(items.encode_body(scenario.latest)) < 400_000
    assert len(scenario.latest_with_history.episodes) == 7 * 24
    email, chat, event = build_messages(
        scenario.notifications[-1], (Channel.EMAIL, Channel.CHAT, Channel.EVENT), STACK_REF
    )
    assert max(map(measure_message, [email, event])) < MAX_SNS_BYTES
    content = json.loads(encode_notification(chat))["content"]
    assert len(content["description"]) <= 8000 and len(content["title"]) <= 250


@pytest.mark.parametrize("channel", [Channel.EMAIL, Channel.CHAT])
def test_digest_of_500_long_messages_is_split_to_fit_sns_limits(channel):
    scenarios = (IncidentScenario(replace(ORDERS, name=f"{number}".ljust(255, "t"))) for number in range(500))
    pending_messages = [
        build_message(scenario.simulate_throttling(1, headline="h" * 320, why=("w" * 20_000,)), channel)
        for scenario in scenarios
    ]
    message = build_digest(take_digest_batch(pending_messages), STACK_REF)
    assert 125 <= len(message.attributes["table"]) < 500
    assert measure_message(message) < MAX_SNS_BYTES and len(message.subject) < 100

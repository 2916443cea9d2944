from datetime import timedelta

import pytest
from msgspec.structs import replace

from tests.support.cause_cases import CASES
from tests.support.chart_fixtures import simulate_hot_key
from tests.support.diagnosis_cases import NOW
from tests.support.incident_scenario import IncidentScenario, make_finding
from tests.support.word_counts import count_email_words, extract_opening_words
from throttle_doctor.demo.scenarios import SCENARIOS
from throttle_doctor.demo.simulate import simulate_evidence
from throttle_doctor.diagnosis.diagnose import diagnose_table
from throttle_doctor.incidents.history import NotificationReason, NotificationType
from throttle_doctor.model.changes import ChangeSet, SetScaling
from throttle_doctor.model.finding import Factor
from throttle_doctor.model.limits import READ, WRITE
from throttle_doctor.model.messages import Channel
from throttle_doctor.model.remedy import AwsCall, Remedy, ReplayEstimate
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.notifications.render.commands import command
from throttle_doctor.notifications.render.messages import build_messages
from throttle_doctor.notifications.render.parts import Command, Paragraph
from throttle_doctor.notifications.render.remedy import format_cost_sentence
from throttle_doctor.notifications.render.stack_ref import StackRef
from throttle_doctor.notifications.render.word_limit import MessageBlock, Priority, fit_to_word_limit

STACK_REF = StackRef("throttle-doctor", "eu-west-1")
HUB_STACK_REF = StackRef("throttle-doctor", "us-east-1", hub_account="999999999999")
THROTTLED_SCENARIOS = [name for name in SCENARIOS if name != "healthy"]
ALL_CASES = {f"{cause}: {name}": case for cause, cases in CASES.items() for name, case in cases.items()}


def build_message(findings, channel=Channel.EMAIL, stack_ref=STACK_REF, **overrides):
    notification = replace(
        IncidentScenario().simulate_throttling(5), findings=tuple(findings), at=NOW, **overrides
    )
    return build_messages(notification, [channel], stack_ref)[0]


def diagnose_scenario(name):
    return diagnose_table(simulate_evidence(SCENARIOS[name], NOW))


def make_call(table="orders"):
    return AwsCall("dynamodb", "UpdateTable", {"TableName": table}, "eu-west-1")


def make_filler_text(word_count):
    return " ".join(["word"] * word_count)


@pytest.mark.parametrize("name", THROTTLED_SCENARIOS)
def test_alert_body_matches_snapshot(name, snapshot):
    email = build_message(diagnose_scenario(name))
    assert email.body == snapshot


@pytest.mark.parametrize("name", THROTTLED_SCENARIOS)
def test_alert_states_impact_cause_and_origin_in_first_60_words(name):
    [diagnosed] = diagnose_scenario(name)
    opening = " ".join(extract_opening_words(build_message([diagnosed]).body))
    names = [
        *(source.name for source in diagnosed.origin.callers[:1]),
        *(source.by for source in diagnosed.origin.changes),
    ]
    assert len(opening.split()) <= 60
    assert any(
        text and opening.startswith(text) for text in (diagnosed.brief.impact, diagnosed.brief.short_impact)
    )
    assert all(text in opening for text in [diagnosed.brief.cause, *names])


@pytest.mark.parametrize("name", THROTTLED_SCENARIOS)
def test_alert_lists_cautions_before_commands_for_first_two_remedies(name):
    [diagnosed] = diagnose_scenario(name)
    sections = build_message([diagnosed]).body.split("\n\n")
    for remedy, section in zip(diagnosed.remedies[:2], sections[1:], strict=False):
        expected_texts = [remedy.title, *remedy.cautions, *map(command, remedy.calls)]
        offsets = [section.index(text) for text in expected_texts]
        assert offsets == sorted(offsets)
        assert not remedy.cost or format_cost_sentence(remedy.cost) in section


@pytest.mark.parametrize("name", ALL_CASES)
def test_alert_stays_within_180_words_including_hub_updates(name):
    findings = ALL_CASES[name].get_findings()
    opening_message = build_message(findings)
    update_message = build_message(
        findings,
        stack_ref=HUB_STACK_REF,
        kind=NotificationType.CHANGED,
        reason=NotificationReason.ORIGIN_FOUND,
    )
    assert (
        max(count_email_words(message.subject, message.body) for message in (opening_message, update_message))
        <= 180
    )
    assert len(extract_opening_words(opening_message.body)) <= 60


@pytest.mark.parametrize(("max_words", "expected_count"), [(3, 0), (4, 1), (5, 1), (6, 2)])
def test_fit_to_word_limit_adds_by_priority_and_ignores_commands(max_words, expected_count):
    high_priority, low_priority = Paragraph("weighty words"), Paragraph("slight words")
    blocks = [
        MessageBlock("", [Paragraph("always said"), Command("aws a b c d e f")]),
        MessageBlock("", expansions={Priority.BACKGROUND: [low_priority]}),
        MessageBlock("", expansions={Priority.CONTEXT: [high_priority]}),
    ]
    [section] = fit_to_word_limit(blocks, max_words)
    assert [part in section.parts for part in (high_priority, low_priority)] == [
        expected_count > 0,
        expected_count > 1,
    ]


def test_alert_keeps_cautions_over_word_limit_and_omits_alternative_commands():
    best = Remedy("Do it.", cautions=(make_filler_text(200),), calls=(make_call("best"),))
    other = Remedy("Do that.", cautions=("It cannot be undone.",), calls=(make_call("other"),))
    loss = Factor("batch_writes", "Items may be lost.")
    body = build_message([make_finding(remedies=(best, other), factors=(loss,))]).body
    assert (
        make_filler_text(200) in body
        and "--table-name best" in body
        and "Careful: Items may be lost." in body
    )
    assert "--table-name other" not in body


@pytest.mark.parametrize(("share", "is_included"), [(0, False), (0.3, True)])
def test_alert_includes_replay_only_if_remedy_is_insufficient(share, is_included):
    remedy = Remedy("Do it.", replay=ReplayEstimate(30, 0.4, 5, likely_share=share))
    assert (
        "of the throttling is left" in build_message([make_finding(remedies=(remedy,))]).body
    ) is is_included


def test_alert_names_alternative_whose_cautions_do_not_fit():
    other = Remedy("Do that.", cautions=(make_filler_text(200),), calls=(make_call("other"),))
    body = build_message([make_finding(remedies=(Remedy("Do it."), other))]).body
    assert "OR\nDo that.\nThe report has its warnings and commands.\n\n" in body


def test_alert_prefers_second_finding_remedy_over_alternative():
    verbose_remedy = Remedy("Do that.", cautions=(make_filler_text(80),), calls=(make_call("alternative"),))
    first = make_finding(remedies=(Remedy("Do it.", calls=(make_call("first"),)), verbose_remedy))
    second = make_finding(direction=READ, remedies=(replace(verbose_remedy, calls=(make_call("second"),)),))
    body = build_message([first, second]).body
    assert "--table-name second" in body and "--table-name alternative" not in body


def test_alert_deduplicates_shared_remedy_and_counts_findings():
    shared = (Remedy("Do it.", calls=(make_call(),)),)
    findings = [
        make_finding(index=f"i{n}", headline=f"index i{n} is short", remedies=shared) for n in range(20)
    ]
    body = build_message(findings).body
    assert body.count("aws dynamodb") == 1
    assert "ALSO, WORST 3 OF 19\n- [medium] index i1 is short\n" in body


def test_alert_refers_to_report_for_remedy_that_does_not_fit():
    verbose_remedy = Remedy("Do that.", cautions=(make_filler_text(200),), calls=(make_call("second"),))
    body = build_message(
        [make_finding(), make_finding(direction=READ, headline="reads too", remedies=(verbose_remedy,))]
    ).body
    assert "- [medium] reads too (its fix is in the report)\n" in body


@pytest.mark.parametrize(("cause", "is_included"), [("hot_key", True), ("under_provisioned", False)])
def test_alert_omits_will_not_help_when_causes_differ(cause, is_included):
    hot = make_finding(cause="hot_key", will_not_help=("More capacity.",))
    assert (
        "More capacity." in build_message([hot, make_finding(direction=READ, cause=cause)]).body
    ) is is_included


def test_alert_includes_replicated_writes_factor():
    replicated = Factor("replicated_writes", "Look in other Regions.")
    body = build_message([make_finding(factors=(replicated, Factor("retries", "They retry.")))]).body
    assert "- Look in other Regions." in body and "They retry." not in body


def test_alert_opening_names_author_when_change_does_not_fit():
    [diagnosed] = diagnose_scenario("back-pressure")
    body = build_message([diagnosed], kind=NotificationType.REMINDER).body
    assert len(extract_opening_words(body)) <= 60
    assert "ci-deploy changed the table." in " ".join(extract_opening_words(body))


def test_alert_escapes_control_characters_in_attribute_name():
    body = build_message(
        diagnose_table(simulate_hot_key("k", "id\n  aws oops\u2028  aws oops\x1b[2J\u202e"))
    ).body
    assert r"id\n  aws oops\u2028  aws oops\x1b[2J\u202e" in body
    assert not any(line.lstrip().startswith("aws oops") for line in body.splitlines())


def render_chat_description(findings):
    return build_message(findings, Channel.CHAT).body


def test_chat_puts_each_command_in_own_code_block():
    [diagnosed] = diagnose_scenario("under-provisioned")
    blocks = render_chat_description([diagnosed]).split("```")[1::2]
    commands = [command(call) for remedy in diagnosed.remedies[:2] for call in remedy.calls]
    assert [block.strip() for block in blocks[:-1]] == commands
    assert blocks[-1].startswith("\nthrottle-doctor findings show ")


def test_chat_escapes_markup_links_and_mentions():
    hostile = "``` <!channel> @here [a](https://x.test) *b* _c_ ~d~ my_table"
    description = render_chat_description([make_finding(summary=(hostile,))]).partition("\n")[0]
    assert not any(live in description for live in ["`", "<", "@here", "](", "://", "*", " _", "~"])
    assert "my_table" in description


@pytest.mark.parametrize(
    ("name", "is_shown"), [("a@b", True), ("@here", False), ("<!channel>", False), ("```", False)]
)
def test_chat_shows_command_unchanged_or_omits_it(name, is_shown):
    description = render_chat_description(
        [make_finding(remedies=(Remedy("Do it.", calls=(make_call(name),)),))]
    )
    assert (command(make_call(name)) in description, "aws dynamodb" in description) == (is_shown, is_shown)


def test_chat_truncates_between_commands_and_keeps_footer():
    calls = tuple(make_call(f"{number}".ljust(255, "t")) for number in range(40))
    description = render_chat_description([make_finding(remedies=(Remedy("Do it.", calls=calls),))])
    *commands, last = (block.strip() for block in description.split("```")[1::2])
    assert (
        len(description) <= 8_000
        and "Cut short" in description
        and last.startswith("throttle-doctor findings show")
    )
    assert commands == [command(call) for call in calls[: len(commands)]]


TEMPORARY_INCREASE = Remedy(
    "Raise it.",
    changes=ChangeSet((SetScaling(CapacityScope(None, WRITE), 800, 1_600),)),
    calls=(make_call(),),
    step_down=(make_call("down"),),
)


def simulate_applied_increase(minimum):
    scenario = IncidentScenario()
    scenario.scaling = (100, 400)
    scenario.simulate_throttling(5, remedies=(TEMPORARY_INCREASE,))
    scenario.scaling = (minimum, 1_600)
    return scenario


@pytest.mark.parametrize(("minimum", "is_offered"), [(800, True), (900, False), (100, False)])
def test_resolution_includes_step_down_only_if_remedy_was_applied(minimum, is_offered):
    scenario = simulate_applied_increase(minimum)
    scenario.simulate_quiet_period(15)
    [email] = build_messages(scenario.notifications[-1], [Channel.EMAIL], STACK_REF)
    assert ("--table-name down" in email.body) is is_offered


@pytest.mark.parametrize("kind", [NotificationType.UNEXAMINED, NotificationType.EXAMINED])
def test_notification_omits_step_down_while_table_may_be_throttling(kind):
    scenario = simulate_applied_increase(800)
    scenario.simulate_throttling(1, remedies=(TEMPORARY_INCREASE,))
    scenario.fail_analysis()
    scenario.now += timedelta(minutes=2)
    scenario.fail_analysis()
    scenario.run_analysis()
    [notification] = [candidate for candidate in scenario.notifications if candidate.kind is kind]
    [email] = build_messages(notification, [Channel.EMAIL], STACK_REF)
    assert "--table-name down" not in email.body

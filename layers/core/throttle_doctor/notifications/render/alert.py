"""Builds an alert that is short enough for a phone: the impact, the cause, the origin and the remedy."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from throttle_doctor.diagnosis.origin import formatting
from throttle_doctor.model.finding import AlertSummary, Finding
from throttle_doctor.model.origin import LoadKind
from throttle_doctor.model.remedy import Remedy
from throttle_doctor.notifications.policy import MAX_FINDINGS_PER_MESSAGE
from throttle_doctor.notifications.render.finding import build_key_parts
from throttle_doctor.notifications.render.parts import (
    Action,
    Bullet,
    Caution,
    Part,
    to_bullets,
    to_paragraphs,
)
from throttle_doctor.notifications.render.remedy import (
    build_apply_commands,
    build_price_parts,
    build_replay_parts,
)
from throttle_doctor.notifications.render.word_limit import (
    MessageBlock,
    Priority,
    build_optional_blocks,
    count_part_words,
)

# The words that a phone shows without scrolling. The first remedy's title must end within this limit.
MAX_OPENING_WORDS = 60

NOTES_HEADING = "Worth knowing"

# Factors that warn of data loss. They are included regardless of the word limit.
_DATA_LOSS_FACTOR_IDS = ("batch_writes",)
# Factors that place the source of the load outside this table.
_REMOTE_SOURCE_FACTOR_IDS = ("replicated_writes",)

_SEE_REPORT_NOTE = "The report has its warnings and commands."
_STEP_DOWN_NOTE = "Lower it once the load has passed: the report says how."


class AlertOpening(NamedTuple):
    sentences: list[str]
    deferred_sentences: list[str]


def build_alert_blocks(
    findings: Sequence[Finding], now: datetime, reason_text: str = "", account: str | None = None
) -> list[MessageBlock]:
    """Return the message blocks of an alert, with `findings[0]` as the primary finding.

    `reason_text` opens the message. Pass `account` only if the stack monitors several accounts.
    """
    finding, *other_findings = findings
    best_remedy, *alternatives = finding.remedies
    action_heading = format_heading_with_account("Do this", best_remedy, account)
    max_words = MAX_OPENING_WORDS - len(f"{reason_text} {action_heading} {best_remedy.title}".split())
    opening = _build_opening(finding, now, max_words)
    # An action that does not help one cause may be the remedy for another.
    will_not_help = (
        finding.will_not_help if all(other.cause == finding.cause for other in other_findings) else ()
    )
    return [
        MessageBlock("", to_paragraphs(filter(None, [reason_text, *opening.sentences]))),
        MessageBlock(action_heading, [Action(best_remedy.title)]),
        *build_optional_blocks(action_heading, to_paragraphs(best_remedy.details), Priority.INSTRUCTIONS),
        MessageBlock(action_heading, _build_apply_parts(best_remedy)),
        *(_build_alternative_block(remedy, account) for remedy in alternatives[:1]),
        *build_other_finding_blocks(other_findings, account, primary_remedy=best_remedy),
        *build_optional_blocks("Will not help", to_bullets(will_not_help[:1]), Priority.INSTRUCTIONS),
        *_build_note_blocks(findings, opening.deferred_sentences),
    ]


def build_other_finding_blocks(
    findings: Sequence[Finding], account: str | None, primary_remedy: Remedy | None = None
) -> list[MessageBlock]:
    """Return one block for each of the first few `findings`, which are sorted worst first.

    Each block includes its finding's remedy or refers to the report, unless that remedy is `primary_remedy`.
    """
    shown_findings = findings[: MAX_FINDINGS_PER_MESSAGE - 1]
    heading = (
        "Also"
        if len(shown_findings) == len(findings)
        else f"Also, worst {len(shown_findings)} of {len(findings)}"
    )
    offered_remedies = [primary_remedy]
    blocks = []
    for finding in shown_findings:
        label = f"[{finding.severity}] {finding.headline}"
        remedy = finding.remedies[0]
        headline_only = Bullet(label if remedy == primary_remedy else f"{label} (its fix is in the report)")
        expansions = (
            {}
            if remedy in offered_remedies
            else {Priority.ADDITIONAL_REMEDY: [Bullet(label), *build_brief_remedy_parts(remedy)]}
        )
        blocks.append(
            MessageBlock(format_heading_with_account(heading, remedy, account), [headline_only], expansions)
        )
        offered_remedies.append(remedy)
    return blocks


def _build_alternative_block(remedy: Remedy, account: str | None) -> MessageBlock:
    expansions = {
        Priority.ALTERNATIVE_TITLE: [
            Action(remedy.title),
            *to_paragraphs([_SEE_REPORT_NOTE] if remedy.calls else []),
        ],
        Priority.ALTERNATIVE: build_brief_remedy_parts(remedy),
        Priority.BACKGROUND: build_brief_remedy_parts(remedy, remedy.details),
    }
    return MessageBlock(format_heading_with_account("Or", remedy, account), expansions=expansions)


def build_brief_remedy_parts(remedy: Remedy, details: Sequence[str] = ()) -> list[Part]:
    return [Action(remedy.title), *to_paragraphs(details), *_build_apply_parts(remedy)]


def format_heading_with_account(heading: str, remedy: Remedy, account: str | None) -> str:
    """Append `account` to `heading` if `remedy` has AWS calls.

    An `aws` command names its Region but not its account, and another account may have a table of the same
    name.
    """
    return f"{heading}, in account {account}" if account and remedy.calls else heading


def _build_apply_parts(remedy: Remedy) -> list[Part]:
    is_insufficient = remedy.replay and remedy.replay.likely_share
    return [
        *build_price_parts(remedy),
        *(build_replay_parts(remedy) if is_insufficient else []),
        *map(Caution, remedy.cautions),
        *build_apply_commands(remedy),
        *to_paragraphs([_STEP_DOWN_NOTE] if remedy.step_down else []),
    ]


def _build_opening(finding: Finding, now: datetime, max_words: int) -> AlertOpening:
    """Return the most detailed opening within `max_words`, or the shortest if none fits.

    Every candidate states the impact, the cause, and the caller or author.
    """
    summary, origin = _get_alert_summary(finding), finding.origin
    impact_and_cause = list(filter(None, [summary.impact, summary.cause]))
    short_impact_and_cause = list(filter(None, [summary.short_impact or summary.impact, summary.cause]))
    # When the change itself is described, "someone lowered the limit" is redundant.
    is_explained_by_change = origin.kind is LoadKind.SETTINGS and bool(origin.changes)
    load = [summary.load] if summary.load and not is_explained_by_change else []
    caller_text = [formatting.summarize_caller(caller, now) for caller in origin.callers[:1]]
    change_text = [formatting.summarize_change(change, now) for change in origin.changes[:1]]
    author_text = [formatting.describe_change_author(change, now) for change in origin.changes[:1]]
    candidates = [
        AlertOpening([*impact_and_cause, *load, *caller_text, *change_text], []),
        AlertOpening([*impact_and_cause, *caller_text, *change_text], load),
        AlertOpening([*short_impact_and_cause, *caller_text, *change_text], load),
        AlertOpening([*impact_and_cause, *caller_text, *author_text], [*change_text, *load]),
        AlertOpening([*short_impact_and_cause, *caller_text, *author_text], [*change_text, *load]),
    ]
    return next(
        (
            candidate
            for candidate in candidates
            if count_part_words(to_paragraphs(candidate.sentences)) <= max_words
        ),
        candidates[-1],
    )


def _get_alert_summary(finding: Finding) -> AlertSummary:
    """Return `finding.brief`, or derive one from `finding.summary` if the finding was stored without it."""
    return finding.brief or AlertSummary(" ".join(finding.summary[:2]), notes=finding.summary[2:])


def _build_note_blocks(
    findings: Sequence[Finding], deferred_sentences: Sequence[str]
) -> Iterator[MessageBlock]:
    primary_finding = findings[0]
    data_loss_warnings = (
        factor.text
        for finding in findings
        for factor in finding.factors
        if factor.id in _DATA_LOSS_FACTOR_IDS
    )
    yield MessageBlock(NOTES_HEADING, [Caution(text) for text in dict.fromkeys(data_loss_warnings)])
    remote_source_notes = (
        factor.text for factor in primary_finding.factors if factor.id in _REMOTE_SOURCE_FACTOR_IDS
    )
    yield from build_optional_blocks(
        NOTES_HEADING,
        to_bullets([*remote_source_notes, *_get_alert_summary(primary_finding).notes]),
        Priority.CONTEXT,
    )
    yield MessageBlock(NOTES_HEADING, expansions={Priority.CONTEXT: build_key_parts(primary_finding)})
    gaps = (f"Could not check: {gap}" for gap in primary_finding.gaps)
    yield from build_optional_blocks(NOTES_HEADING, to_bullets(gaps), Priority.CONTEXT)
    confidence_notes = [f"To be surer: {primary_finding.to_be_surer}"] if primary_finding.to_be_surer else []
    yield from build_optional_blocks(
        NOTES_HEADING, to_bullets([*deferred_sentences, *confidence_notes]), Priority.BACKGROUND
    )

"""Builds the body of a resolution: the causes, the changes, and the capacity that can be reduced."""

from collections.abc import Iterator, Sequence

from throttle_doctor.formatting import capitalize_first
from throttle_doctor.incidents.history import NotificationType, TableSetting
from throttle_doctor.incidents.incident import Incident
from throttle_doctor.model.changes import SetScaling
from throttle_doctor.model.finding import Finding, RecoverySummary
from throttle_doctor.model.remedy import Remedy
from throttle_doctor.notifications.policy import MAX_FINDINGS_PER_MESSAGE, Notification
from throttle_doctor.notifications.render.alert import build_brief_remedy_parts, format_heading_with_account
from throttle_doctor.notifications.render.parts import to_bullets
from throttle_doctor.notifications.render.remedy import build_command_parts
from throttle_doctor.notifications.render.word_limit import MessageBlock, Priority, build_optional_blocks

_SAVINGS_HEADING = "To save money"


def build_recovery_blocks(
    notification: Notification,
    recovery_summaries: Sequence[tuple[Finding, RecoverySummary]],
    account: str | None,
) -> Iterator[MessageBlock]:
    causes = to_bullets(
        f"{capitalize_first(finding.headline)}."
        for finding in notification.throttling_findings[:MAX_FINDINGS_PER_MESSAGE]
    )
    yield MessageBlock("What it was", causes[:1])
    yield from build_optional_blocks("What it was", causes[1:], Priority.CONTEXT)

    # A summary covers only its own cause's setting.
    has_multiple_causes = len({finding.cause for finding, _ in recovery_summaries}) > 1
    changes = (
        f"For {finding.cause}: {review.explanation}" if has_multiple_causes else review.explanation
        for finding, review in recovery_summaries
    )
    yield from build_optional_blocks("What changed", to_bullets(dict.fromkeys(changes)), Priority.CONTEXT)

    saving_remedies = [review.remedy for _, review in recovery_summaries if review.remedy]
    for remedy in saving_remedies:
        yield MessageBlock(
            format_heading_with_account(_SAVINGS_HEADING, remedy, account),
            expansions={Priority.ADDITIONAL_REMEDY: build_brief_remedy_parts(remedy)},
        )
    is_resolved = notification.kind in (NotificationType.RECOVERED, NotificationType.EASED)
    if (
        is_resolved
        and not saving_remedies
        and (applied_remedy := _find_applied_temporary_remedy(notification.incident))
    ):
        step_down = build_command_parts(
            applied_remedy.step_down, "The raise was temporary. Once that load has passed:"
        )
        yield MessageBlock(format_heading_with_account(_SAVINGS_HEADING, applied_remedy, account), step_down)


def _find_applied_temporary_remedy(incident: Incident) -> Remedy | None:
    """Return the latest notified remedy that has `step_down` calls and is still in effect, or None.

    A remedy is in effect if the auto scaling minimums last set manually equal the ones that it proposed, and
    the billing mode was not changed manually. Only then are its `step_down` calls still valid.
    """
    manual_changes = [change for change in incident.changes if not change.automatic]
    if any(change.setting is TableSetting.ON_DEMAND for change in manual_changes):
        return None
    minimums = {
        change.lane: change.after
        for change in manual_changes
        if change.setting is TableSetting.SCALING_MINIMUM
    }
    temporary_remedies = [
        remedy for record in incident.notifications for remedy in record.advice if remedy.step_down
    ]
    for remedy in reversed(temporary_remedies):
        scaling_changes = [change for change in remedy.changes.now if isinstance(change, SetScaling)]
        if scaling_changes and all(minimums.get(change.lane) == change.minimum for change in scaling_changes):
            return remedy
    return None

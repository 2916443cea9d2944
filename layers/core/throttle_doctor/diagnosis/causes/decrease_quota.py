"""Cause: DynamoDB rejected a capacity decrease because the decrease quota is used up."""

from datetime import datetime, timedelta

from throttle_doctor.diagnosis.causes.cause import DEVELOPER_GUIDE_URL, Cause, CauseMatch
from throttle_doctor.formatting import format_count, format_number, format_time
from throttle_doctor.model.limits import DECREASE_RULE_TEXT, Limit
from throttle_doctor.model.rejected_updates import compute_decrease_cooldown_end, compute_next_decrease_time
from throttle_doctor.remediation.planner.cost_optimization import plan_scale_in_cooldown
from throttle_doctor.remediation.proposal import RemedyProposal, propose_on_demand
from throttle_doctor.symptoms.formatting import format_units
from throttle_doctor.symptoms.symptom import Symptom

_COOLDOWN_DETAIL = (
    "It then takes fewer, larger steps, and keeps its free decreases for when traffic really falls."
)


def match_symptom(symptom: Symptom) -> CauseMatch:
    latest_rejection, now = symptom.rejections[-1], symptom.evidence.period.end
    capacity, next_decrease_at = symptom.current_throughput.provisioned, _compute_next_decrease_time(symptom)
    request_text = (
        f"to {format_units(symptom, latest_rejection.units)}" if latest_rejection.units else "capacity"
    )
    decreases_today = symptom.table.get_resource(symptom.scope.index).decreases_today
    rejection_text = (
        f"{latest_rejection.requester} tried to lower {request_text} "
        f"at {format_time(latest_rejection.at, now)} "
        f"({format_count(len(symptom.rejections), 'refusal')} in all). It has {format_number(capacity)}."
    )
    # Round up to the minute, since a retry within the same minute could still be too early.
    time_text = (
        f"at {format_time(next_decrease_at + timedelta(seconds=59), now)}"
        if next_decrease_at > now
        else "now"
    )
    if latest_rejection.by_auto_scaling:
        wait_proposal = RemedyProposal(
            f"leave it: the next decrease is allowed {time_text}, and auto scaling will try again"
        )
    else:
        wait_proposal = RemedyProposal(
            f"try again {time_text}, when the next decrease is allowed",
            details=("Go down in fewer, larger steps. Lowering reads and writes in one call counts once.",),
        )
    is_decrease_applied = latest_rejection.units is not None and capacity <= latest_rejection.units
    return CauseMatch(
        headline=f"{symptom.scope.resource_label} has used up its decreases",
        reasons=[
            rejection_text,
            f"{DECREASE_RULE_TEXT} It has had {decreases_today} today."
            if decreases_today
            else DECREASE_RULE_TEXT,
        ],
        capacity=capacity,
        proposals=[
            wait_proposal,
            *_propose_scale_in_cooldown(symptom),
            propose_on_demand("On-demand has no capacity to lower."),
        ],
        applied_fix="the decrease has gone through since" if is_decrease_applied else None,
        next_decrease_at=next_decrease_at,
    )


def _compute_next_decrease_time(symptom: Symptom) -> datetime:
    """Return when the next decrease is allowed. A later decrease supersedes the time in the rejection."""
    latest_rejection, resource = symptom.rejections[-1], symptom.table.get_resource(symptom.scope.index)
    is_last_decrease_visible = (
        resource.last_decrease is not None and resource.last_decrease <= symptom.evidence.period.end
    )
    candidate_times = [
        latest_rejection.next_allowed,
        compute_next_decrease_time(resource) if is_last_decrease_visible else None,
    ]
    return max(filter(None, candidate_times), default=compute_decrease_cooldown_end(latest_rejection.at))


def _propose_scale_in_cooldown(symptom: Symptom) -> list[RemedyProposal]:
    cooldown_changes = plan_scale_in_cooldown(symptom.evidence, symptom.scope)
    if not cooldown_changes.now:
        return []
    return [RemedyProposal(changes=cooldown_changes, details=(_COOLDOWN_DETAIL,), is_fallback=True)]


CAUSE = Cause(
    id="decrease_quota",
    limit=Limit.DECREASE_QUOTA,
    meaning="A capacity decrease was refused. That costs money, and throttles nothing.",
    indicators='UpdateTable or auto scaling failed with "Provisioned throughput decreases are limited".',
    fix=(
        "Wait until the next decrease is allowed. "
        "Take fewer, larger steps, calm scale-in, or switch to on-demand."
    ),
    will_not_help=(
        "Retrying before then.",
        "A higher target utilization: it trades refusals for throttling.",
    ),
    source_url=DEVELOPER_GUIDE_URL + "ServiceQuotas.html",
    match_symptom=match_symptom,
)

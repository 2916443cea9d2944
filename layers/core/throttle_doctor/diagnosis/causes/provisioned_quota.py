"""Cause: the account quota or the per-table quota blocks an increase in provisioned capacity."""

from throttle_doctor.diagnosis.causes.capacity_checks import (
    build_requirement,
    describe_capacity_fix,
    describe_demand,
    get_capacity_at_throttle_time,
    get_tracking_scaling,
)
from throttle_doctor.diagnosis.causes.cause import DEVELOPER_GUIDE_URL, Cause, CauseMatch
from throttle_doctor.formatting import format_count, format_number
from throttle_doctor.model.changes import ChangeSet, RaiseQuota
from throttle_doctor.model.evidence import Quotas
from throttle_doctor.model.level import Level
from throttle_doctor.model.limits import ACCOUNT_QUOTA_CODE, DEFAULT_TABLE_QUOTA, TABLE_QUOTA_CODE, Limit
from throttle_doctor.model.scaling import RejectionReason, ScalingActivity
from throttle_doctor.model.time_series import to_minute
from throttle_doctor.remediation.planner.account_quota import compute_account_headroom, get_account_quota
from throttle_doctor.remediation.planner.requirement import compute_requested_quota
from throttle_doctor.remediation.proposal import ON_DEMAND_QUOTA_NOTE, RemedyProposal, propose_on_demand
from throttle_doctor.symptoms.capacity import SETTING_SAMPLE_MINUTES
from throttle_doctor.symptoms.formatting import format_minute, format_units
from throttle_doctor.symptoms.symptom import PRE_THROTTLE_MINUTES, Symptom

# A rejected request for more than this multiple of the traffic may be a typo.
MAX_PLAUSIBLE_REQUEST_FACTOR = 10

_NO_ACTIVITIES_CAVEAT = "Auto scaling's activities would state the refusal."


def match_symptom(symptom: Symptom) -> CauseMatch | None:
    evidence, direction = symptom.evidence, symptom.scope.direction
    capacity = get_capacity_at_throttle_time(symptom)
    rejections = symptom.rejections or _list_quota_rejections(symptom)
    published_quota = evidence.quotas.get(direction, Quotas()).per_table or DEFAULT_TABLE_QUOTA
    is_certain = True
    if rejections:
        per_table = rejections[-1].rejection_reason is RejectionReason.TABLE_QUOTA
        reason = _describe_rejections(symptom, rejections)
    elif capacity == published_quota:
        per_table = True
        reason = "Its capacity is already the most that the quota allows."
    elif _is_blocked_by_account_quota(symptom):
        per_table = is_certain = False
        reason = "Auto scaling did not raise it, and the account is full."
    else:
        return None

    quota_name = "per-table" if per_table else "account's"
    quota_code = (TABLE_QUOTA_CODE if per_table else ACCOUNT_QUOTA_CODE)[direction]
    quota = evidence.get_table_quota(direction) if per_table else get_account_quota(evidence, direction)
    stated_quota = rejections[-1].quota if rejections else None
    verb_phrase = (
        f"was {format_number(stated_quota)}, and is now" if stated_quota and stated_quota < quota else "is"
    )
    return CauseMatch(
        headline=f"the {quota_name} quota keeps {symptom.scope.resource_label} from scaling",
        reasons=[
            reason,
            f"The {quota_name} quota ({quota_code}) {verb_phrase} {format_units(symptom, quota)}.",
            describe_demand(symptom, capacity),
        ],
        capacity=capacity,
        requirement=build_requirement(symptom, capacity) if symptom.events else None,
        proposals=() if symptom.events else _propose_quota_increase(symptom, per_table, quota),
        confidence=Level.HIGH if is_certain else Level.MEDIUM,
        caveat=None if is_certain else _NO_ACTIVITIES_CAVEAT,
        applied_fix=describe_capacity_fix(symptom) if symptom.events else None,
    )


def _describe_rejections(symptom: Symptom, rejections: tuple[ScalingActivity, ...]) -> str:
    latest_rejection = rejections[-1]
    request_text = (
        format_units(symptom, latest_rejection.units) if latest_rejection.units else "more capacity"
    )
    return (
        f"{latest_rejection.requester} asked for {request_text} "
        f"at {format_minute(symptom, to_minute(latest_rejection.at))} and was refused "
        f"({format_count(len(rejections), 'refusal')} in all)."
    )


def _propose_quota_increase(symptom: Symptom, per_table: bool, quota: int) -> list[RemedyProposal]:
    """Propose a quota increase while nothing is throttled yet.

    Capacity is left to the requester, who will retry.
    """
    latest_rejection, current_capacity = symptom.rejections[-1], symptom.current_throughput.provisioned
    requested_units = latest_rejection.units or current_capacity
    required_quota = requested_units if per_table else quota + requested_units - current_capacity
    request = RaiseQuota(symptom.scope.direction, per_table, compute_requested_quota(required_quota, quota))
    proposals = [RemedyProposal(changes=ChangeSet((request,)))]
    max_plausible_units = MAX_PLAUSIBLE_REQUEST_FACTOR * max(current_capacity, symptom.demand.high_peak)
    if not latest_rejection.by_auto_scaling and requested_units > max_plausible_units:
        action = f"check that {format_units(symptom, requested_units)} was meant: it is far above the traffic"
        proposals.insert(0, RemedyProposal(action))
    if not per_table:
        proposals.append(propose_on_demand(ON_DEMAND_QUOTA_NOTE))
    return proposals


def _list_quota_rejections(symptom: Symptom) -> tuple[ScalingActivity, ...]:
    window = range(
        symptom.first_minute - PRE_THROTTLE_MINUTES, symptom.last_minute + SETTING_SAMPLE_MINUTES + 1
    )
    return tuple(
        activity
        for activity in symptom.evidence.list_scaling_activities(symptom.scope)
        if activity.rejection_reason in (RejectionReason.TABLE_QUOTA, RejectionReason.ACCOUNT_QUOTA)
        and to_minute(activity.at) in window
    )


def _is_blocked_by_account_quota(symptom: Symptom) -> bool:
    """Return whether the account's headroom is less than one scale-out step.

    This covers scaling activities that could not be read, and auto scaling that has not tried yet.
    """
    scaling, capacity = get_tracking_scaling(symptom), get_capacity_at_throttle_time(symptom)
    if not scaling or scaling.scale_out_suspended or capacity >= scaling.maximum:
        return False
    scale_out_step = capacity * (100 / scaling.target_utilization - 1)
    return compute_account_headroom(symptom.evidence, symptom.scope.direction) < scale_out_step


CAUSE = Cause(
    id="provisioned_quota",
    limit=Limit.PROVISIONED,
    meaning="More capacity was refused by the account's or the per-table quota.",
    indicators=(
        "A scale-out or an UpdateTable call failed with a quota message, "
        "or capacity equals the per-table quota."
    ),
    fix="Switch to on-demand if it is the account's quota. Otherwise shed load, and ask for an increase.",
    will_not_help=("A higher auto scaling maximum, until the quota is raised.",),
    source_url=DEVELOPER_GUIDE_URL + "ServiceQuotas.html",
    match_symptom=match_symptom,
)

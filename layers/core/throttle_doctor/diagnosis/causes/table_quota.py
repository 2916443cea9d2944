"""Cause: on-demand traffic exceeds the per-table quota."""

from throttle_doctor.diagnosis.causes.capacity_checks import (
    build_requirement_with_margin,
    describe_demand,
    is_increase_sufficient,
)
from throttle_doctor.diagnosis.causes.cause import DEVELOPER_GUIDE_URL, Cause, CauseMatch
from throttle_doctor.formatting import format_number
from throttle_doctor.model.limits import DEFAULT_TABLE_QUOTA, TABLE_QUOTA_CODE, Limit
from throttle_doctor.remediation.planner.requirement import MIN_QUOTA_INCREASE_FACTOR
from throttle_doctor.symptoms.formatting import format_units
from throttle_doctor.symptoms.limit_attribution import SATURATION_THRESHOLD
from throttle_doctor.symptoms.symptom import Symptom


def match_symptom(symptom: Symptom) -> CauseMatch:
    direction, served_rate = symptom.scope.direction, symptom.capped_rate or 0
    quota = symptom.evidence.get_table_quota(direction)
    throttled_quota = symptom.evidence.get_table_quota_at_rate(direction, served_rate)
    # If consumption was capped well below the current quota, that rate was the quota at the time.
    if (
        throttled_quota == quota
        and SATURATION_THRESHOLD * DEFAULT_TABLE_QUOTA <= served_rate < quota / MIN_QUOTA_INCREASE_FACTOR
    ):
        throttled_quota = round(served_rate)
    verb = "holds" if throttled_quota == quota else "held"
    is_raised = throttled_quota < quota and is_increase_sufficient(symptom, quota)
    return CauseMatch(
        headline=f"{symptom.scope.resource_label} is at the account's per-table quota",
        reasons=[
            f"The quota ({TABLE_QUOTA_CODE[direction]}) {verb} "
            f"each table and index to {format_units(symptom, throttled_quota)}.",
            describe_demand(symptom, throttled_quota),
        ],
        capacity=throttled_quota,
        requirement=build_requirement_with_margin(symptom, throttled_quota),
        applied_fix=f"the quota has been raised to {format_number(quota)}" if is_raised else None,
    )


CAUSE = Cause(
    id="table_quota",
    limit=Limit.ACCOUNT,
    meaning="On-demand traffic is above the account's quota for any one table or index (40,000 by default).",
    indicators="AccountLimitExceeded, with consumption at the quota.",
    fix="Ask Service Quotas for an increase. It takes a day or two, so shed load meanwhile.",
    will_not_help=("Any setting on the table: provisioned capacity and pre-warming have the same quota.",),
    source_url=DEVELOPER_GUIDE_URL + "throttling-account-limit-exceeded-mitigation.html",
    match_symptom=match_symptom,
)

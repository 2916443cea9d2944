"""All causes, in matching order. For each limit the first match wins, and the last cause always matches."""

from throttle_doctor.diagnosis.causes import (
    autoscaling_at_max,
    autoscaling_broken,
    autoscaling_lag,
    autoscaling_suspended,
    capacity_lowered,
    decrease_quota,
    hot_key,
    hot_partition,
    micro_bursts,
    on_demand_cap,
    on_demand_ramp,
    partition_bursts,
    provisioned_quota,
    rolling_hot_partition,
    table_quota,
    under_provisioned,
    unexplained,
)
from throttle_doctor.diagnosis.causes.capacity_checks import defer_unconfirmed_fix
from throttle_doctor.diagnosis.causes.cause import Cause, CauseMatch
from throttle_doctor.symptoms.symptom import Symptom

CAUSES = (
    micro_bursts.CAUSE,
    capacity_lowered.CAUSE,
    provisioned_quota.CAUSE,
    autoscaling_broken.CAUSE,
    autoscaling_suspended.CAUSE,
    autoscaling_at_max.CAUSE,
    autoscaling_lag.CAUSE,
    under_provisioned.CAUSE,
    hot_key.CAUSE,
    on_demand_ramp.CAUSE,
    rolling_hot_partition.CAUSE,
    partition_bursts.CAUSE,
    hot_partition.CAUSE,
    table_quota.CAUSE,
    on_demand_cap.CAUSE,
    decrease_quota.CAUSE,
    unexplained.CAUSE,
)


def identify_cause(symptom: Symptom) -> tuple[Cause, CauseMatch]:
    candidates = (cause for cause in CAUSES if cause.limit is symptom.limit)
    cause, cause_match = next(
        (cause, match) for cause in candidates if (match := cause.match_symptom(symptom))
    )
    return cause, defer_unconfirmed_fix(symptom, cause_match)

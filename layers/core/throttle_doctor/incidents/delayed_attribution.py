"""Adds CloudTrail changes to a finding after the first alert, because CloudTrail delivers events late."""

from datetime import datetime, timedelta

from msgspec.structs import replace

from throttle_doctor.diagnosis.origin import formatting
from throttle_doctor.incidents.incident import Incident
from throttle_doctor.model.attribution import CLOUDTRAIL_DELAY_MINUTES
from throttle_doctor.model.finding import Finding
from throttle_doctor.model.level import Level

# Measured from the first throttled minute. CloudTrail's delay is an average, so add a margin.
ATTRIBUTION_DELAY = timedelta(minutes=CLOUDTRAIL_DELAY_MINUTES + 2)


def is_attribution_due(incident: Incident, now: datetime) -> bool:
    """Return whether CloudTrail may now show a change that the last diagnosis was too early to see."""
    due_times = (
        episode.first + ATTRIBUTION_DELAY
        for episode in incident.latest_episodes.values()
        if episode.finding and episode.severity is not Level.LOW and episode.finding.origin.kind
    )
    return any(incident.diagnosed_at and incident.diagnosed_at < due_at <= now for due_at in due_times)


def merge_recorded_changes(other: Finding, finding: Finding, now: datetime) -> Finding:
    """Return `finding` with the CloudTrail changes that only `other`, a finding of the same episode, has."""
    origin = finding.origin
    responses = {
        (response.at, response.event): response for response in (*other.origin.responses, *origin.responses)
    }
    origin = replace(origin, responses=tuple(responses[key] for key in sorted(responses)))
    if origin.changes or not other.origin.changes or other.origin.kind is not origin.kind:
        return replace(finding, origin=origin)
    return replace(
        finding,
        origin=replace(origin, changes=other.origin.changes, to_find_out=other.origin.to_find_out),
        summary=(
            *finding.summary,
            *(formatting.describe_change(change, now) for change in other.origin.changes),
        ),
        why=tuple(line for line in finding.why if line != origin.to_find_out or other.origin.to_find_out),
    )

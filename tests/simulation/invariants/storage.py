"""Storage invariants: every outage is stored accurately, and no stored data is lost."""

from datetime import datetime, timedelta

from tests.simulation.faults import WRITE_FAULTS
from tests.simulation.plan import to_run_minute
from throttle_doctor.model.table import CapacityScope

_SEVERITIES = [None, "low", "medium", "high"]


def check_outages_are_stored(record):
    """Check that each outage is a high-severity episode of an incident that `findings list` shows as high."""
    high_episodes = [
        episode
        for episode in record.episodes
        if episode["severity"] == record.incidents[episode["incident"]]["severity"] == "high"
    ]
    for outage in record.outages:
        if not any(_overlaps_outage(episode, outage) for episode in high_episodes):
            yield outage.minutes.start, f"{outage}: `findings show` has no high episode for it"


def check_evidence_is_stored(record):
    """Check that each high-severity finding has stored evidence, unless a write fault intervened.

    Evidence is written after its incident, so that a failed evidence write cannot block an alert.
    """
    fault_ranges = [fault.minutes for fault in record.get_faults(WRITE_FAULTS)]
    for episode in record.episodes:
        is_exempt = any(_parse_minute(episode["first"]) < minutes.stop for minutes in fault_ranges)
        if episode["finding"] and episode["severity"] == "high" and not is_exempt:
            show_arguments = ["show", episode["incident"], "--episode", str(episode["number"])]
            if not record.run.can_save_evidence(*show_arguments):
                yield (
                    _parse_minute(episode["first"]),
                    f"`findings {' '.join(show_arguments)} --save` found no evidence",
                )


def check_no_false_episodes(record):
    """Check that each episode's scope throttled.

    A base table that only duplicates its index's events did not.
    """
    for episode in record.episodes:
        first, scope = _parse_minute(episode["first"]), CapacityScope(**episode["lane"])
        if first not in record.table.throttles.get(scope, ()):
            yield (
                first,
                f"an episode of {scope.direction}s on {scope.resource_label}, which was not throttled",
            )


def check_throttle_totals(record):
    stored_events = sum(incident["throttle_events"] for incident in record.incidents.values())
    min_events = sum(outage.events for outage in record.outages)
    max_events = sum(
        throttles.events for scope in record.table.throttles.values() for throttles in scope.values()
    )
    if not min_events <= stored_events <= max_events:
        yield (
            record.run.plan.minutes,
            f"{stored_events:,} throttle events stored, expected {min_events:,} to {max_events:,}",
        )


def check_no_data_loss(record):
    for event in record.incident_events:
        if lost_data := _describe_lost_data(event, record.incidents.get(event.incident["id"])):
            yield event.minute, f"incident {event.incident['id']} has since lost {lost_data}"
            return


def check_causes_survive_later_settings(record):
    """Check that a fix changes no diagnosed cause, and that no cause blames auto scaling that a fix added."""
    final_causes = {(episode["incident"], episode["number"]): episode["cause"] for episode in record.episodes}
    for fix in record.table.fixes:
        *_, incident = (incident for minute, incident in record.incident_versions if minute <= fix.minute)
        for episode in incident.episodes:
            cause = final_causes.get((incident.id, episode.number), episode.cause)
            # The diagnosis of an episode's first minutes is revised as their metrics arrive.
            is_final = episode.finding and (not episode.ongoing or episode.duration >= timedelta(minutes=5))
            is_scaling_new = record.table.workload.max_scale_factor is None and "autoscaling" in (cause or "")
            if cause != episode.cause and (is_final or is_scaling_new):
                yield (
                    fix.minute,
                    f"episode {episode.number} changed from {episode.cause} to {cause} after a fix",
                )


def _describe_lost_data(event, incident):
    if incident is None:
        return "its stored item"
    if _SEVERITIES.index(incident["severity"]) < _SEVERITIES.index(event.incident["severity"]):
        return "its severity"
    if incident["throttle_events"] < event.incident["throttle_events"]:
        return "throttle events"
    # Causes may be revised until resolution.
    final_causes = event.incident["causes"] if event.is_resolution else ()
    return ", ".join(cause for cause in final_causes if cause not in incident["causes"])


def _overlaps_outage(episode, outage):
    first, last = _parse_minute(episode["first"]), _parse_minute(episode["last"])
    return CapacityScope(**episode["lane"]) == outage.scope and any(
        first <= minute <= last for minute in outage.high_minutes
    )


def _parse_minute(timestamp):
    return to_run_minute(datetime.fromisoformat(timestamp).timestamp())

"""The sweep function: enqueues tracked incidents, throttling that no event reported, and overdue spokes."""

from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import partial

from aws_lambda_powertools.utilities.typing import LambdaContext

from throttle_doctor.aws.clients import Clients
from throttle_doctor.aws.discovery import RECENTLY_ACTIVE_WINDOW, find_rejected_updates, find_throttled_tables
from throttle_doctor.handlers.context import AppContext, get_app_context
from throttle_doctor.handlers.jobs import SweepSpokeJob, enqueue_analyses, enqueue_spoke_sweeps
from throttle_doctor.incidents.lifecycle import merge_rejected_updates
from throttle_doctor.incidents.spokes import correct_future_timestamps
from throttle_doctor.logs import logger
from throttle_doctor.model.table import TableRef
from throttle_doctor.model.time_series import Period
from throttle_doctor.triggers.trigger import ThrottleObservation, Trigger

SWEEP_SOURCE = "the sweep"

# The whole window of ListMetrics' recently active series, which costs no more than a few minutes would. This
# finds throttling that began and ended while the stack had no data. Skipping a counted throttle costs one
# read.
THROTTLE_LOOKBACK = RECENTLY_ACTIVE_WINDOW

# Covers several sweeps, so that a failed sweep loses no rejected update.
REJECTED_UPDATE_LOOKBACK = timedelta(minutes=22)


@logger.inject_lambda_context(clear_state=True)
def handler(_event: object, _context: LambdaContext) -> dict[str, int]:
    app = get_app_context()
    queued_tables: set[TableRef] = set()

    def enqueue_new_triggers(candidates: Iterator[Trigger]) -> None:
        triggers = [
            trigger
            for trigger in candidates
            if trigger.rejected_updates or trigger.table not in queued_tables
        ]
        enqueue_analyses(app, triggers)
        queued_tables.update(trigger.table for trigger in triggers)

    # A table is enqueued once, so run first the search that reports which of its scopes throttled.
    search_arguments = app, app.clients, app.settings.stack_account
    searches = (
        find_throttle_triggers(*search_arguments),
        _find_tracked_incident_triggers(app),
        find_rejected_update_triggers(*search_arguments),
    )
    steps: list[Callable[[], None]] = [partial(enqueue_new_triggers, candidates) for candidates in searches]
    if app.settings.is_hub:
        steps.append(partial(_enqueue_overdue_spokes, app))
    failures = []
    for step in steps:  # each step enqueues before the next one runs, so a failing step blocks no other
        try:
            step()
        except Exception as error:
            logger.exception("Sweep step failed")
            failures.append(error)
    logger.info("Sweep finished", tables=len(queued_tables))
    if failures:
        raise failures[0]  # so that the health alarm fires
    return {"queued": len(queued_tables)}


def _enqueue_overdue_spokes(app: AppContext) -> None:
    """Enqueue a sweep job for each spoke whose heartbeat is overdue. Heartbeats sweep the others.

    The analyze function runs both kinds of sweep, so the number of spokes does not slow this function.
    """
    now = app.now()
    jobs = [
        SweepSpokeJob(account.id, region, overdue_at=now)
        for account in app.registry.iter_accounts()
        for region, spoke in correct_future_timestamps(account, now).spokes.items()
        if spoke.is_heartbeat_overdue(now)
    ]
    enqueue_spoke_sweeps(app, jobs)


def _find_tracked_incident_triggers(app: AppContext) -> Iterator[Trigger]:
    for table in app.store.iter_tracked_tables():
        yield Trigger(table, SWEEP_SOURCE)


def find_throttle_triggers(
    app: AppContext, clients: Clients, account: str, source: str = SWEEP_SOURCE
) -> Iterator[Trigger]:
    now = app.now()
    discovery = find_throttled_tables(clients, Period.from_end(now, THROTTLE_LOOKBACK), now)
    if discovery.gaps:
        logger.warning(
            "Sweep may have missed tables", account=account, region=clients.region, gaps=discovery.gaps
        )
    for name in discovery.throttle_events_by_table:
        if app.settings.matches_table_filters(table := TableRef(account, clients.region, name)):
            last_throttles = discovery.last_throttle_times.get(name, {})
            yield Trigger(
                table,
                source,
                observations=tuple(ThrottleObservation(*entry) for entry in last_throttles.items()),
            )


def find_rejected_update_triggers(app: AppContext, clients: Clients, account: str) -> Iterator[Trigger]:
    for name, updates in find_rejected_updates(clients, app.now() - REJECTED_UPDATE_LOOKBACK).items():
        if app.settings.matches_table_filters(table := TableRef(account, clients.region, name)):
            yield Trigger(table, SWEEP_SOURCE, merge_rejected_updates(updates))


# The searches that run in each account and Region.
TriggerSearch = Callable[[AppContext, Clients, str], Iterator[Trigger]]
TRIGGER_SEARCHES: tuple[TriggerSearch, ...] = (find_throttle_triggers, find_rejected_update_triggers)

"""Handles spoke heartbeats and sweeps in a hub, and records spokes that are unreachable."""

from collections.abc import Callable
from functools import partial

from botocore.exceptions import ClientError

from throttle_doctor.aws.clients import is_caused_by_timeout
from throttle_doctor.aws.discovery import check_metrics_access
from throttle_doctor.errors import SourceFailed
from throttle_doctor.handlers import sweep
from throttle_doctor.handlers.context import AppContext
from throttle_doctor.handlers.jobs import SweepSpokeJob, enqueue_analyses, enqueue_spoke_sweeps
from throttle_doctor.handlers.locations import find_spoke, get_clients
from throttle_doctor.incidents.polling import is_already_tracked
from throttle_doctor.incidents.spokes import (
    MIN_SPOKE_SWEEP_INTERVAL,
    ProbeError,
    Spoke,
    SpokeAccount,
    correct_future_timestamps,
    mark_account_pending,
    record_heartbeat,
    record_missed_heartbeat,
    record_sweep_result,
    record_unreachable_spoke,
)
from throttle_doctor.logs import logger
from throttle_doctor.model.table import TableRef
from throttle_doctor.notifications.render.spokes import build_spoke_messages
from throttle_doctor.notifications.spoke_policy import evaluate_spoke_notification
from throttle_doctor.storage.transactions import retry_on_conflict
from throttle_doctor.triggers.trigger import Trigger

FAILURE_CONFIRMATION_DELAY_SECONDS = 120

AccountUpdate = Callable[[SpokeAccount], SpokeAccount]


def handle_heartbeat(app: AppContext, account: str, region: str) -> int:
    """Record a heartbeat and sweep its spoke. Return the number of tables enqueued."""
    spoke, now = find_spoke(app, account, region), app.now()
    if app.settings.is_stack_location(account, region) or (
        spoke and now - spoke.last_heartbeat_at < MIN_SPOKE_SWEEP_INTERVAL
    ):
        return 0
    return _sweep_spoke(app, account, region, spoke, partial(record_heartbeat, region=region, now=now))


def handle_sweep_job(app: AppContext, job: SweepSpokeJob) -> None:
    if (spoke := find_spoke(app, job.account, job.region)) is None:
        return
    if job.overdue_at is None:
        _sweep_spoke(app, job.account, job.region, spoke, lambda account: account)
    elif spoke.is_heartbeat_overdue(job.overdue_at):  # otherwise a later heartbeat has already swept it
        record_miss = partial(
            record_missed_heartbeat, region=job.region, now=app.now(), detected_at=job.overdue_at
        )
        _sweep_spoke(app, job.account, job.region, spoke, record_miss)


def check_expected_accounts(app: AppContext) -> None:
    """Mark the accounts in `SpokeAccounts` that have never sent a heartbeat as pending."""
    if expected_ids := set(filter(None, app.settings.spoke_accounts.split(","))):
        registered_ids = {account.id for account in app.registry.iter_accounts() if not account.pending}
        for account in sorted(expected_ids - registered_ids):
            _update_account(app, account, partial(mark_account_pending, now=app.now()))


def check_spoke_unreachable(app: AppContext, account: str, region: str, table: str | None = None) -> bool:
    """After a failed call, return whether the whole spoke is unreachable.

    If so, record that with `table`, for the account's single notification.
    """
    if (spoke := find_spoke(app, account, region)) is None:
        return False
    now = app.now()
    reason = spoke.get_unreachable_reason(now)
    if (probe_error := ProbeError(reason) if reason else _probe_spoke(app, account, region)) is None:
        return False
    _update_account(
        app,
        account,
        partial(record_unreachable_spoke, region=region, now=now, probe_error=probe_error, table=table),
    )
    return True


def _probe_spoke(app: AppContext, account: str, region: str) -> ProbeError | None:
    try:
        check_metrics_access(get_clients(app, account, region, refresh=True))
    except SourceFailed as error:
        return ProbeError(str(error), is_caused_by_timeout(error))
    return None


def _sweep_spoke(
    app: AppContext, account_id: str, region: str, spoke: Spoke | None, record_cause: AccountUpdate
) -> int:
    """Sweep a spoke, and return the number of tables enqueued.

    `record_cause` records why it is swept, in the same write as the result.
    """
    now = app.now()
    discovered_triggers, probe_error = (
        ([], None) if spoke and spoke.is_in_backoff(now) else _discover_triggers(app, account_id, region)
    )
    _update_account(
        app, account_id, lambda account: record_sweep_result(record_cause(account), region, now, probe_error)
    )
    # If so, enqueue even tracked tables, which are overdue.
    was_unreachable = bool(spoke and spoke.get_unreachable_reason(now))
    triggers = [
        trigger
        for trigger in discovered_triggers
        if was_unreachable or trigger.rejected_updates or not _is_trigger_tracked(app, trigger)
    ]
    enqueue_analyses(app, triggers)
    return len(triggers)


def _discover_triggers(app: AppContext, account: str, region: str) -> tuple[list[Trigger], ProbeError | None]:
    triggers_by_table: dict[TableRef, Trigger] = {}
    for search in sweep.TRIGGER_SEARCHES:
        try:
            triggers = _search_with_spoke_role(app, account, region, search)
        except SourceFailed as error:
            logger.warning("Spoke sweep failed", account=account, region=region, why=str(error))
            # Tables can be analyzed without auto scaling, so its timeouts must not start a backoff.
            return list(triggers_by_table.values()), ProbeError(
                str(error), is_caused_by_timeout(error) and search is sweep.find_throttle_triggers
            )
        # The later trigger has the rejected updates.
        triggers_by_table |= {trigger.table: trigger for trigger in triggers}
    return list(triggers_by_table.values()), None


def _search_with_spoke_role(
    app: AppContext, account: str, region: str, search: sweep.TriggerSearch
) -> list[Trigger]:
    try:
        return list(search(app, get_clients(app, account, region), account))
    except SourceFailed as error:
        if not isinstance(error.__cause__, ClientError):  # new credentials cannot fix a timeout
            raise
        return list(search(app, get_clients(app, account, region, refresh=True), account))


def _is_trigger_tracked(app: AppContext, trigger: Trigger) -> bool:
    """Return whether the trigger's throttles are counted, or will be by the hub's next poll."""
    return is_already_tracked(app.store.find_latest_incident(trigger.table), trigger.last_throttles)


def _update_account(app: AppContext, account_id: str, update: AccountUpdate) -> None:
    def attempt_update() -> None:
        before, now = app.registry.get_account(account_id), app.now()
        account, notification = evaluate_spoke_notification(
            update(correct_future_timestamps(before, now)), now
        )
        if (account.spokes, account.pending) == (before.spokes, before.pending):
            return
        messages = build_spoke_messages(notification, app.settings.get_channels()) if notification else ()
        app.registry.save_account(account, messages)
        _schedule_failure_confirmation(app, before, account)

    retry_on_conflict(attempt_update, f"account {account_id}")


def _schedule_failure_confirmation(app: AppContext, before: SpokeAccount, account: SpokeAccount) -> None:
    for region, spoke in account.spokes.items():
        was_failing = region in before.spokes and before.spokes[region].failure is not None
        if spoke.failure is None or was_failing:
            continue
        # A denial often affects the whole account, so check its other Regions before the notification is
        # sent.
        if not spoke.failure.timeout_count and not before.has_unreported_failure:
            enqueue_spoke_sweeps(
                app, [SweepSpokeJob(account.id, other) for other in account.spokes if other != region]
            )
        enqueue_spoke_sweeps(app, [SweepSpokeJob(account.id, region)], FAILURE_CONFIRMATION_DELAY_SECONDS)

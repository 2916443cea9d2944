"""The jobs that the functions put on the work queue. EventBridge rules enqueue their events unchanged."""

from collections.abc import Sequence
from datetime import timedelta

from msgspec import Struct, field

from throttle_doctor.handlers.context import AppContext
from throttle_doctor.model.table import TableRef
from throttle_doctor.model.time_series import AwareDatetime
from throttle_doctor.storage.work_queue import enqueue_jobs
from throttle_doctor.triggers.trigger import Trigger

REANALYSIS_DELAY_SECONDS = 60
MAX_ANALYSIS_ATTEMPTS = 5  # each extends an invocation chain, which Lambda stops as a loop at about 16

# The delay before each attempt. The maximum SQS delay is 15 minutes.
OWNER_RETRY_DELAYS_MINUTES = (1, 2, 4, 8, 15, 15)


class AnalyzeTableJob(Struct, frozen=True, tag_field="job", tag="examine"):
    trigger: Trigger
    due_at: AwareDatetime = field(name="due")
    attempt: int = field(default=1, name="look")

    @property
    def account(self) -> str:
        return self.trigger.table.account


class SweepSpokeJob(Struct, frozen=True, tag_field="job", tag="visit"):
    """Sweeps a spoke without waiting for its heartbeat."""

    account: str
    region: str
    overdue_at: AwareDatetime | None = None  # when the hub's sweep found the heartbeat overdue, if it did


class ResolveOwnerJob(Struct, frozen=True, tag_field="job", tag="find owner"):
    table: TableRef
    failed_attempts: int = field(default=0, name="tries")

    @property
    def account(self) -> str:
        return self.table.account


class CatchUpJob(Struct, frozen=True, tag_field="job", tag="catch up"):
    """Reads the next step of an incident's backlog."""

    table: TableRef

    @property
    def account(self) -> str:
        return self.table.account


def enqueue_catch_up(app: AppContext, table: TableRef) -> None:
    _enqueue_with_tenants(app, [CatchUpJob(table)])


def enqueue_analyses(app: AppContext, triggers: Sequence[Trigger]) -> None:
    _enqueue_with_tenants(app, [AnalyzeTableJob(trigger, app.now()) for trigger in triggers])


def enqueue_spoke_sweeps(app: AppContext, jobs: Sequence[SweepSpokeJob], delay_seconds: int = 0) -> None:
    _enqueue_with_tenants(app, jobs, delay_seconds)


def schedule_reanalysis(app: AppContext, job: AnalyzeTableJob) -> None:
    if job.attempt < MAX_ANALYSIS_ATTEMPTS:
        next_job = AnalyzeTableJob(
            job.trigger, app.now() + timedelta(seconds=REANALYSIS_DELAY_SECONDS), job.attempt + 1
        )
        _enqueue_with_tenants(app, [next_job], REANALYSIS_DELAY_SECONDS)


def schedule_owner_resolution(app: AppContext, table: TableRef, failed_attempts: int = 0) -> None:
    if failed_attempts < len(OWNER_RETRY_DELAYS_MINUTES):
        _enqueue_with_tenants(
            app, [ResolveOwnerJob(table, failed_attempts)], 60 * OWNER_RETRY_DELAYS_MINUTES[failed_attempts]
        )


def _enqueue_with_tenants(
    app: AppContext,
    jobs: Sequence[AnalyzeTableJob | SweepSpokeJob | ResolveOwnerJob | CatchUpJob],
    delay_seconds: int = 0,
) -> None:
    tenant_jobs = [(job.account if app.settings.is_hub else None, job) for job in jobs]
    enqueue_jobs(app.clients, app.settings.work_queue_url, tenant_jobs, delay_seconds)

"""Holds the dependencies and observations of one selftest run."""

from datetime import datetime, timedelta

from throttle_doctor.incidents.incident import Incident
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.selftest.clock import Clock
from throttle_doctor.selftest.load import LoadGenerator
from throttle_doctor.selftest.logs import AccessDenial, FunctionLogLine, LogReader
from throttle_doctor.selftest.plan import SelftestPlan
from throttle_doctor.selftest.report import CheckStatus, SelftestCheck
from throttle_doctor.selftest.resources import TemporaryResources


class SelftestState:
    def __init__(self, plan: SelftestPlan, inspection_checks: list[SelftestCheck], clock: Clock) -> None:
        self.plan, self.stack, self.clock = plan, plan.stack, clock
        self.started_at = clock.now()
        self.resources = TemporaryResources(plan)
        self.load = LoadGenerator(self.stack.clients, plan.name, clock)
        self.logs = LogReader(plan, self.started_at)

        self.checks = list(inspection_checks)
        self.step_end_times: dict[str, datetime] = {}  # keyed by step name
        self.metric_delay: timedelta | None = None  # from the end of the first throttled minute
        self.alarm_lines: list[FunctionLogLine] = []
        self.denials: list[AccessDenial] = []
        self.incident: Incident | None = None
        self.evidence: Evidence | None = None

    def _get_check_status(self, name: str) -> CheckStatus | None:
        return next((check.status for check in self.checks if check.name == name), None)

    def has_passed(self, name: str) -> bool:
        return self._get_check_status(name) is CheckStatus.PASSED

    def has_failed(self, name: str) -> bool:
        return self._get_check_status(name) is CheckStatus.FAILED

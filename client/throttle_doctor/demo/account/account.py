"""The mock services of one account in one Region."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable

from botocore import xform_name
from msgspec.structs import replace

from throttle_doctor.demo.account import dynamodb, functions, publishing
from throttle_doctor.demo.account.autoscaling import MockAutoScaling
from throttle_doctor.demo.account.cloudformation import MockCloudFormation
from throttle_doctor.demo.account.cloudtrail import MockCloudTrail
from throttle_doctor.demo.account.cloudwatch import MockCloudWatch
from throttle_doctor.demo.account.responses import Json
from throttle_doctor.model.evidence import Evidence

# Called with the operation name and parameters of each call. It may raise.
type FaultInjector = Callable[[str, Json], None]


class MockAccount:
    def __init__(self) -> None:
        self.dynamodb = dynamodb.MockDynamoDB()
        self.cloudwatch = MockCloudWatch()
        self.autoscaling = MockAutoScaling()
        self.cloudtrail = MockCloudTrail(self.cloudwatch)
        self.functions = functions.MockLambda()
        self.cloudformation = MockCloudFormation()
        # Keyed by botocore service name. A service has one method for each operation that it supports.
        self._services = {
            "dynamodb": self.dynamodb,
            "cloudwatch": self.cloudwatch,
            "application-autoscaling": self.autoscaling,
            "cloudtrail": self.cloudtrail,
            "lambda": self.functions,
            "cloudformation": self.cloudformation,
        }
        self.fault_injectors: list[FaultInjector] = []
        self.call_counts: Counter[str] = Counter()
        self._lock = threading.Lock()

    def load_evidence(self, evidence: Evidence, table_names: Iterable[str] = ()) -> None:
        """Create the table of `evidence`, or one copy for each of `table_names`.

        Loading a table again updates its settings, and appends only the minutes after those already
        published.
        """
        table = evidence.table
        series = list(publishing.iter_table_series(evidence))
        for name in table_names or [table.name]:
            self.load_settings(replace(evidence, table=replace(table, ref=replace(table.ref, name=name))))
            for metric, runs in series:
                self.cloudwatch.publish_runs(metric.with_dimensions(TableName=name), runs)
            for metric, runs in functions.iter_caller_series(evidence.attribution, name):
                self.cloudwatch.publish_runs(metric, runs)
        published_minutes = evidence.period.minutes[:-1]
        for direction, quotas in evidence.quotas.items():
            for metric, runs in publishing.iter_quota_series(direction, quotas, published_minutes):
                self.cloudwatch.publish_runs(metric, runs)

    def load_settings(self, evidence: Evidence) -> None:
        """Load everything in `evidence` except its metrics."""
        name = evidence.table.name
        self.dynamodb.descriptions[name] = dynamodb.build_table_description(evidence.table)
        self.dynamodb.tags[name] = {"team": evidence.owner.team} if evidence.owner.team else {}
        self.cloudformation.put_table(name, evidence.owner.stack)
        self.autoscaling.load_evidence(evidence)
        self.cloudtrail.load_evidence(evidence)
        self.functions.reserved_concurrency |= {
            function.name: function.reserved_concurrency for function in evidence.attribution.functions
        }
        for report in evidence.key_reports:
            self.dynamodb.insights[name, report.index] = dynamodb.build_insights_description(report)
            self.cloudwatch.rules.update(dynamodb.iter_insights_rules(report))

    def handle_call(self, service: str, operation: str, params: Json) -> Json | None:
        """Return the response, or None if the call does not concern the monitored tables."""
        method = getattr(self._services.get(service), xform_name(operation), None)
        if method is None:
            return None
        with self._lock:
            self.call_counts[operation] += 1
            for inject_fault in self.fault_injectors:
                inject_fault(operation, params)
            response: Json | None = method(params)
        return response

"""Evaluates a template's throttle alarms. Each table or GSI is a contributor with its own alarm state."""

from throttle_doctor.demo.stack import build_contributor_event
from throttle_doctor.model.limits import READ, WRITE
from throttle_doctor.model.table import CapacityScope, TableRef


class FakeAlarms:
    def __init__(self, template, location, cloudwatch):
        alarms = template.find_resources_of_type("AWS::CloudWatch::Alarm").values()
        self._alarms = {sql: alarm for alarm in alarms if "ThrottleEvents" in (sql := _get_query(alarm))}
        self._location, self._cloudwatch = location, cloudwatch
        self._in_alarm = set()

    def evaluate_alarms(self):
        """Return an event for each contributor that entered the ALARM state since the last evaluation."""
        data_points = {
            (sql, group): value for sql in self._alarms for group, value in self._iter_breaching_groups(sql)
        }
        events = [
            self._build_event(sql, value, *group)
            for (sql, group), value in data_points.items()
            if (sql, group) not in self._in_alarm
        ]
        self._in_alarm = set(data_points)
        return events

    def _iter_breaching_groups(self, sql):
        alarm, end = self._alarms[sql], self._cloudwatch.delays.first_unpublished_minute
        for group, points in self._cloudwatch.run_insights_query(
            sql, range(end - alarm["EvaluationPeriods"], end)
        ).items():
            if (
                sum(value >= float(alarm["Threshold"]) for value in points.values())
                >= alarm["DatapointsToAlarm"]
            ):
                yield group, max(points.values())

    def _build_event(self, sql, events_per_minute, table, index=None):
        scope = CapacityScope(index, READ if "ReadThrottleEvents" in sql else WRITE)
        return build_contributor_event(
            TableRef(*self._location, table), scope, self._cloudwatch.delays.now(), events_per_minute
        )


def _get_query(alarm):
    return " ".join(alarm.get("Metrics", [{}])[0].get("Expression", "").split())

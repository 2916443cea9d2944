"""Collects a table's evidence in four stages.

1. The table description.
2. Overview metrics and scalable targets.
3. For scopes with symptoms: detailed metrics, history, other auto scaling data, Contributor Insights rules.
   For a table without symptoms: only its other errors.
4. The Contributor Insights report for a hot partition, and per-index auto scaling data in a large Region.

Attribution (attribution.py) and the owner lookup (owners.py) run concurrently with the last two.
"""

from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from msgspec.structs import replace

from throttle_doctor.aws import contributor_insights, metrics, scaling, series, tables
from throttle_doctor.aws.attribution import collect_attribution_data
from throttle_doctor.aws.best_effort import try_read
from throttle_doctor.aws.clients import AWS_ERRORS, Clients, describe_error
from throttle_doctor.aws.owners import OwnerLookup
from throttle_doctor.errors import SourceFailed
from throttle_doctor.model.evidence import HISTORY_DAYS, Evidence, EvidenceSource, MissingSource
from throttle_doctor.model.limits import FREE_DECREASES_PER_DAY, Limit
from throttle_doctor.model.owner import DEFAULT_TEAM_TAGS
from throttle_doctor.model.rejected_updates import to_scaling_activities
from throttle_doctor.model.scaling import RejectedUpdate, ScalableTarget
from throttle_doctor.model.time_series import DAY, HOUR, Period, Series, sum_series, to_datetime
from throttle_doctor.symptoms.detection import detect_symptoms
from throttle_doctor.symptoms.keys import select_key_events
from throttle_doctor.symptoms.symptom import Symptom

# Counted from the end of all other reads. The stack resolves a slower owner after it sends the alert.
OWNER_TIMEOUT_SECONDS = 1

type IndexNames = set[str | None]  # None is the table itself
type RecordsByIndex = dict[str | None, list[scaling.ScalingRecord]]


def collect_evidence(
    clients: Clients,
    table_name: str,
    period: Period,
    *,
    rejected_updates: Sequence[RejectedUpdate] = (),
    show_keys: bool = False,
    team_tags: Sequence[str] = DEFAULT_TEAM_TAGS,
) -> Evidence:
    with ThreadPoolExecutor(16) as pool:
        # Create the other clients while DescribeTable is in flight.
        pool.submit(lambda: (clients.dynamodb, clients.cloudwatch, clients.autoscaling))
        table = tables.describe_table(clients, table_name)
        activities = tuple(
            activity for update in rejected_updates for activity in to_scaling_activities(update, table)
        )
        collector = _EvidenceCollector(clients, pool, show_keys, team_tags)
        return collector.complete_evidence(Evidence(table, period, scaling_activities=activities))


class _EvidenceCollector:
    def __init__(
        self, clients: Clients, pool: ThreadPoolExecutor, show_keys: bool, team_tags: Sequence[str]
    ) -> None:
        self.clients, self.pool, self.show_keys = clients, pool, show_keys
        self.team_tags = team_tags
        self.series: dict[metrics.MetricQuery, Series] = {}
        self.gaps: set[MissingSource] = set()
        self.futures: list[Future[Any]] = []

    def complete_evidence(self, evidence: Evidence) -> Evidence:
        evidence = self._collect_overview(evidence)
        symptoms = [
            symptom for scope_symptoms in detect_symptoms(evidence).values() for symptom in scope_symptoms
        ]
        attribution_future = self.pool.submit(collect_attribution_data, self.clients, symptoms)
        # A rejected decrease appears only in stage 3.
        may_have_finding = symptoms or _find_decrease_limited_autoscaled_indexes(evidence)
        owner_lookup = self._start_owner_lookup(evidence) if may_have_finding else None
        evidence = self._collect_details(evidence, symptoms)
        for future in self.futures:
            future.result()
        evidence = series.attach_series(evidence, self.series)
        attribution = attribution_future.result()
        ownership = owner_lookup.wait_for_result(OWNER_TIMEOUT_SECONDS) if owner_lookup else None
        return replace(evidence, gaps=tuple(sorted(self.gaps)), attribution=attribution, ownership=ownership)

    def _start_owner_lookup(self, evidence: Evidence) -> OwnerLookup:
        table = evidence.table
        return OwnerLookup(
            self.clients, table.ref, table.partition, self.team_tags, evidence.period.minutes.stop
        )

    def _collect_overview(self, evidence: Evidence) -> Evidence:
        table = evidence.table
        targets = self._start_optional_read(
            EvidenceSource.SCALING_TARGETS, lambda: scaling.fetch_targets(self.clients, table)
        )
        try:
            self._fetch_series(series.build_overview_queries(table), evidence.period.minutes_with_baseline)
        except AWS_ERRORS as error:
            raise SourceFailed(
                f"Cannot read the metrics of {table.name}: {describe_error(error)}."
            ) from error
        return replace(series.attach_series(evidence, self.series), scaling=targets.result() or ())

    def _collect_details(self, evidence: Evidence, symptoms: Sequence[Symptom]) -> Evidence:
        table, minutes = evidence.table, evidence.period.minutes_with_baseline
        throttled_scopes = dict.fromkeys(symptom.scope for symptom in symptoms)
        constrained_indexes = _find_constrained_autoscaled_indexes(evidence, symptoms)
        decrease_limited_indexes = _find_decrease_limited_autoscaled_indexes(evidence)
        history_end = minutes.stop // HOUR * HOUR
        history_queries = (
            series.build_history_queries(table, throttled_scopes)
            if throttled_scopes or decrease_limited_indexes
            else {}
        )
        self._start_optional_read(
            EvidenceSource.REQUESTS,
            self._fetch_series,
            series.build_detail_queries(table, throttled_scopes)
            if throttled_scopes
            else series.build_error_queries(table),
            minutes,
        )
        self._start_optional_read(
            EvidenceSource.HISTORY,
            self._fetch_series,
            history_queries,
            range(history_end - HISTORY_DAYS * DAY, history_end),
        )
        report_futures = [
            self._start_optional_read(
                EvidenceSource.KEYS,
                contributor_insights.fetch_key_report,
                self.clients,
                table.name,
                index,
                span,
                self.show_keys,
            )
            for index, span in _find_hot_partition_spans(symptoms).items()
        ]
        evidence = self._collect_auto_scaling(evidence, constrained_indexes, decrease_limited_indexes)
        return replace(
            evidence, key_reports=tuple(report for future in report_futures if (report := future.result()))
        )

    def _collect_auto_scaling(
        self, evidence: Evidence, constrained_indexes: IndexNames, decrease_limited_indexes: IndexNames
    ) -> Evidence:
        since = to_datetime(evidence.period.minutes_with_baseline.start)

        def start_read(
            source: EvidenceSource, record_type: scaling.ScalingRecordType, indexes: IndexNames
        ) -> Future[RecordsByIndex | None]:
            table_name = evidence.table.name
            return self._start_optional_read(
                source, scaling.fetch_records_by_index, self.clients, record_type, table_name, indexes, since
            )

        all_indexes = constrained_indexes | decrease_limited_indexes
        futures = (
            start_read(EvidenceSource.SCALING_ACTIVITIES, scaling.ACTIVITIES, all_indexes),
            start_read(EvidenceSource.SCALING_POLICIES, scaling.POLICIES, all_indexes),
            start_read(EvidenceSource.SCHEDULED_ACTIONS, scaling.SCHEDULES, constrained_indexes),
        )
        activities, policies, schedules = (future.result() or {} for future in futures)
        records = (record for records in activities.values() for record in records)
        parsed_activities = filter(None, map(scaling.parse_activity, records))

        def complete_target(target: ScalableTarget) -> ScalableTarget:
            scope = target.scope
            if scope.index in policies:
                target = scaling.attach_policy(target, policies[scope.index])
            action_names = scaling.list_recurring_action_names(schedules.get(scope.index, ()), scope)
            return replace(target, scheduled_actions=action_names)

        merged_activities = sorted(
            {*parsed_activities, *evidence.scaling_activities},
            key=lambda activity: (activity.at, str(activity)),
        )
        return replace(
            evidence,
            scaling=tuple(map(complete_target, evidence.scaling)),
            scaling_activities=tuple(merged_activities),
        )

    def _fetch_series(self, queries: series.MetricQueries, minutes: range) -> None:
        fetch_result = metrics.fetch_series(self.clients, queries, minutes)
        for query, status in fetch_result.failed_statuses.items():
            source = queries[query]
            if not source:
                raise SourceFailed(f"CloudWatch returned status {status} for {query.metric}.")
            self.gaps.add(MissingSource(source, f"CloudWatch returned status {status}"))
        self.series.update(fetch_result.series)

    def _start_optional_read[T](
        self, source: EvidenceSource, read: Callable[..., T], *arguments: object
    ) -> Future[T | None]:
        """Submit `read` to the pool. If it fails, the result is None and `source` is recorded as missing."""

        def read_or_record_gap() -> T | None:
            result, error = try_read(read, *arguments)
            if error:
                self.gaps.add(MissingSource(source, error.reason))
            return result

        self.futures.append(future := self.pool.submit(read_or_record_gap))
        return future


def _find_autoscaled_indexes(evidence: Evidence) -> IndexNames:
    return {scope.index for scope in evidence.table.scopes if evidence.find_scalable_target(scope)}


def _find_constrained_autoscaled_indexes(evidence: Evidence, symptoms: Collection[Symptom]) -> IndexNames:
    """Return the autoscaled indexes (None for the table) whose scaling configuration a remedy may need."""
    # Relieving an index may need more capacity elsewhere, and a global table update must restate every
    # policy.
    if evidence.table.replica_regions and any(symptom.has_back_pressure for symptom in symptoms):
        return _find_autoscaled_indexes(evidence)
    limits = (Limit.PROVISIONED, Limit.DECREASE_QUOTA, Limit.UNKNOWN)
    return _find_autoscaled_indexes(evidence) & {
        symptom.scope.index for symptom in symptoms if symptom.limit in limits
    }


def _find_decrease_limited_autoscaled_indexes(evidence: Evidence) -> IndexNames:
    """Return the autoscaled indexes that have used today's free decreases, so may have had one rejected."""
    exhausted_indexes = {
        resource.index
        for resource in evidence.table.resources
        if resource.decreases_today >= FREE_DECREASES_PER_DAY
    }
    return _find_autoscaled_indexes(evidence) & exhausted_indexes


def _find_hot_partition_spans(symptoms: Collection[Symptom]) -> dict[str | None, range]:
    """Return the range of throttled minutes for each index (None for the table) with a hot partition."""
    spans: dict[str | None, range] = {}
    for symptom in symptoms:
        # Key range events that were attributed to capacity may still come from a hot key.
        reported_events = symptom.evidence.get_metrics(symptom.scope).reasons.get(Limit.KEY_RANGE, {})
        if symptom.limit is Limit.KEY_RANGE or sum_series(reported_events, symptom.events):
            span = range(min(events := select_key_events(symptom)), max(events) + 1)
            previous_span = spans.get(symptom.scope.index, span)
            spans[symptom.scope.index] = range(
                min(span.start, previous_span.start), max(span.stop, previous_span.stop)
            )
    return spans

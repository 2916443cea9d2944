"""Collects the data that attributes throttling to a caller or a change.

It runs concurrently with the last two stages of evidence collection, in three stages of its own:

1. CloudTrail events, the table's traced callers, and the list of the Region's functions.
2. The invocation counts of those functions.
3. Their durations, plus reserved concurrency and stream usage for those that started with the load.

For a global table, a last stage looks in each replica's Region for the calls that DynamoDB replicated.

No read is retried, raises, or is awaited beyond `ATTRIBUTION_TIMEOUT_SECONDS`.
"""

import re
from collections.abc import Callable, Collection, Hashable, Sequence
from concurrent.futures import Future
from time import monotonic

from msgspec.structs import replace

from throttle_doctor.aws import callers, cloudtrail
from throttle_doctor.aws.best_effort import run_in_background, try_read
from throttle_doctor.aws.clients import BestEffortClients, Clients
from throttle_doctor.aws.rate_limiter import RateLimiter
from throttle_doctor.diagnosis.origin.correlation import find_correlated_rise, has_slowed, may_have_caller
from throttle_doctor.model.attribution import (
    REGISTER_TARGET_EVENT,
    UPDATE_FUNCTION_CODE_EVENT,
    UPDATE_REPLICA_SCALING_EVENT,
    UPDATE_TABLE_EVENT,
    AttributionData,
    AttributionSource,
    ChangeTool,
    CloudTrailEvent,
    LambdaFunction,
)
from throttle_doctor.model.time_series import BASELINE_WINDOW_MINUTES, HOUR, Series
from throttle_doctor.symptoms.symptom import Symptom

ATTRIBUTION_TIMEOUT_SECONDS = 3

# A diagnosis reads up to 100 series, and attribution may read as many again. Traced callers use the
# remainder.
MAX_FUNCTION_SERIES = 90
MAX_FUNCTIONS = 70  # leaves at least 15 series for durations

MAX_CONCURRENCY_READS = 2
MAX_STREAM_CHECKS = 5  # one series each

# For a longer period, only the hours around the onset are read.
MAX_WINDOW_MINUTES = BASELINE_WINDOW_MINUTES + 3 * HOUR


def collect_attribution_data(clients: Clients, symptoms: Sequence[Symptom]) -> AttributionData:
    throttled_symptoms = [symptom for symptom in symptoms if symptom.events]
    if not throttled_symptoms:
        return AttributionData()
    attribution_data, error = try_read(
        lambda: _AttributionCollector(clients, throttled_symptoms).collect_data()
    )
    read_errors = dict.fromkeys(AttributionSource, error.reason) if error else {}
    return attribution_data or AttributionData(read_errors=read_errors)


class _AttributionCollector:
    def __init__(self, clients: Clients, symptoms: Sequence[Symptom]) -> None:
        self.clients = clients.best_effort
        self.symptoms = symptoms
        self.caller_symptoms = list(filter(may_have_caller, symptoms))
        self.table_name = symptoms[0].table.name
        self.regions = symptoms[0].table.same_account_regions
        self.minutes = _compute_window(max(symptoms, key=lambda symptom: symptom.event_count))
        self.cache_minute = symptoms[0].evidence.period.minutes.stop
        self.deadline = monotonic() + ATTRIBUTION_TIMEOUT_SECONDS
        self.read_errors: dict[AttributionSource, str] = {}

    def collect_data(self) -> AttributionData:
        event_names = dict.fromkeys(
            name for symptom in self.symptoms for name in _select_event_names(symptom)
        )
        lookups = {name: self._start_lookup(name, self.clients.region) for name in event_names}
        if not self.caller_symptoms:
            return self._finalize_data(AttributionData(self._collect_events(lookups.values())))

        traced_calls_future = self._start_read(callers.fetch_traced_calls, self.table_name, self.minutes)
        functions = self._collect_functions(lookups[UPDATE_FUNCTION_CODE_EVENT])
        traced_calls = self._wait_for_result(AttributionSource.APPLICATION_SIGNALS, traced_calls_future) or ()
        return self._finalize_data(
            AttributionData(self._collect_events(lookups.values()), traced_calls, functions)
        )

    def _finalize_data(self, attribution_data: AttributionData) -> AttributionData:
        """Return `attribution_data` with only this table's events, and with the read errors."""
        caller_names = {function.name for function in attribution_data.functions}
        caller_names |= {traced.service for traced in attribution_data.traced_calls}

        def is_relevant(event: CloudTrailEvent) -> bool:
            if event.name == UPDATE_FUNCTION_CODE_EVENT:
                return event.resource in caller_names
            return event.resource == self.table_name

        events = self._attribute_replicated_events(
            list(filter(is_relevant, attribution_data.cloudtrail_events))
        )
        return replace(attribution_data, cloudtrail_events=events, read_errors=self.read_errors)

    def _attribute_replicated_events(self, events: Sequence[CloudTrailEvent]) -> tuple[CloudTrailEvent, ...]:
        """Return `events`, with the original caller of each that DynamoDB replicated, where it is found."""
        event_names = {event.name for event in events if event.tool is ChangeTool.REPLICATION}
        lookups = []
        if UPDATE_TABLE_EVENT in event_names:
            lookups += [self._start_lookup(UPDATE_TABLE_EVENT, region) for region in self.regions[1:]]
        if REGISTER_TARGET_EVENT in event_names:
            lookups += [self._start_lookup(UPDATE_REPLICA_SCALING_EVENT, region) for region in self.regions]
        calls = self._collect_events(lookups)
        return tuple(cloudtrail.attribute_replicated_event(event, calls) for event in events)

    def _start_lookup(self, event_name: str, region: str) -> Future[cloudtrail.EventHistory]:
        clients, rate = self.clients, cloudtrail.LOOKUPS_PER_SECOND
        if region != clients.region:
            clients = clients.request_cache.get_or_create(
                self.cache_minute, BestEffortClients, clients.session, region
            )
        rate_limiter = clients.request_cache.get_or_create(self.cache_minute, RateLimiter, rate, rate)
        return self._start_read(
            cloudtrail.lookup_events, rate_limiter, event_name, self.minutes, clients=clients
        )

    def _collect_events(
        self, lookups: Collection[Future[cloudtrail.EventHistory]]
    ) -> tuple[CloudTrailEvent, ...]:
        histories = [
            history
            for lookup in lookups
            if (history := self._wait_for_result(AttributionSource.CLOUDTRAIL, lookup))
        ]
        if not all(history.is_complete for history in histories):
            self.read_errors.setdefault(AttributionSource.CLOUDTRAIL, "the Region has too many events")
        events = (event for history in histories for event in history.events)
        return tuple(sorted(events, key=lambda event: event.at))

    def _collect_functions(
        self, deploy_lookup: Future[cloudtrail.EventHistory]
    ) -> tuple[LambdaFunction, ...]:
        """Return the functions whose invocations rose with the load, or that slowed during throttling."""
        invocations = self._collect_invocations(deploy_lookup)
        rises = {
            name: rise
            for name in invocations
            for symptom in self.caller_symptoms
            if (rise := find_correlated_rise(invocations[name], symptom))
        }
        deployed_names = _list_deployed_functions(deploy_lookup)

        def get_priority(name: str) -> tuple[bool, bool, float]:
            return name in rises, name in deployed_names, sum(invocations[name].values())

        new_functions = sorted(
            (name for name in rises if rises[name].is_new), key=lambda name: rises[name].offset_minutes
        )
        iterator_age_functions = frozenset(new_functions[:MAX_STREAM_CHECKS])
        remaining_series_count = (
            MAX_FUNCTION_SERIES - min(len(invocations), MAX_FUNCTIONS) - len(iterator_age_functions)
        )
        duration_functions = frozenset(
            sorted(invocations, key=get_priority, reverse=True)[:remaining_series_count]
        )
        metrics_future = self._start_read(
            callers.fetch_function_metrics, duration_functions, iterator_age_functions, self.minutes
        )
        concurrency_futures = {
            name: self._start_read(callers.fetch_reserved_concurrency, name)
            for name in new_functions[:MAX_CONCURRENCY_READS]
        }

        function_metrics = self._wait_for_result(AttributionSource.LAMBDA_METRICS, metrics_future)
        durations, stream_consumers = function_metrics or callers.FunctionMetrics({}, frozenset())
        functions = []
        for name in sorted(duration_functions):
            function = LambdaFunction(
                name, invocations[name], durations.get(name, {}), is_stream_consumer=name in stream_consumers
            )
            if name in concurrency_futures:
                reserved = self._wait_for_result(AttributionSource.LAMBDA_SETTINGS, concurrency_futures[name])
                function = replace(
                    function,
                    reserved_concurrency=reserved,
                    is_concurrency_known=_has_succeeded(concurrency_futures[name]),
                )
            if name in rises or any(has_slowed(function, symptom) for symptom in self.caller_symptoms):
                functions.append(function)
        return tuple(functions)

    def _collect_invocations(self, deploy_lookup: Future[cloudtrail.EventHistory]) -> dict[str, Series]:
        listing = self._wait_for_result(
            AttributionSource.LAMBDA_METRICS, self._start_read(callers.list_active_functions, self.minutes)
        )
        if not listing:
            return {}
        if listing.is_complete and len(listing.names) <= MAX_FUNCTIONS:
            invocations_future = self._start_read(callers.fetch_all_invocations, self.minutes)
        else:
            self._wait_for_result(AttributionSource.CLOUDTRAIL, deploy_lookup)
            candidate_names = _select_candidate_functions(
                listing.names, _list_deployed_functions(deploy_lookup), self.table_name
            )
            invocations_future = self._start_read(callers.fetch_invocations, candidate_names, self.minutes)
            self.read_errors[AttributionSource.LAMBDA_METRICS] = "the Region has too many functions"
        return self._wait_for_result(AttributionSource.LAMBDA_METRICS, invocations_future) or {}

    def _start_read[T](
        self, read: Callable[..., T], *arguments: Hashable, clients: BestEffortClients | None = None
    ) -> Future[T]:
        """Start `read` in the background, or return the future of the same read for another table.

        After the deadline, return a future that never completes.
        """
        if monotonic() >= self.deadline:
            return Future()
        return self.clients.request_cache.get_or_create(
            self.cache_minute, run_in_background, read, clients or self.clients, *arguments
        )

    def _wait_for_result[T](self, source: AttributionSource, future: Future[T]) -> T | None:
        result, error = try_read(future.result, max(0, self.deadline - monotonic()))
        if error:
            self.read_errors[source] = error.reason
        return result


def _compute_window(symptom: Symptom) -> range:
    minutes = symptom.evidence.period.minutes_with_baseline
    if len(minutes) <= MAX_WINDOW_MINUTES:
        return minutes
    start = symptom.first_minute - BASELINE_WINDOW_MINUTES
    return range(start, min(start + MAX_WINDOW_MINUTES, minutes.stop))


def _select_event_names(symptom: Symptom) -> list[str]:
    """Return at most two event names, which CloudTrail's rate limit allows without a wait."""
    settings_event_name = REGISTER_TARGET_EVENT if symptom.scaling else UPDATE_TABLE_EVENT
    return [
        settings_event_name,
        UPDATE_FUNCTION_CODE_EVENT if may_have_caller(symptom) else UPDATE_TABLE_EVENT,
    ]


def _has_succeeded[T](future: Future[T]) -> bool:
    return future.done() and not future.exception()


def _list_deployed_functions(deploy_lookup: Future[cloudtrail.EventHistory]) -> list[str]:
    """Return the deployed functions' names, newest first, or none if the lookup is unfinished or failed."""
    if not _has_succeeded(deploy_lookup):
        return []
    return [event.resource for event in deploy_lookup.result().events]


def _select_candidate_functions(
    function_names: Collection[str], deployed_names: Sequence[str], table_name: str
) -> frozenset[str]:
    """Select up to `MAX_FUNCTIONS` functions: recently deployed ones, then those named like the table.

    The resources of one stack tend to share words in their names.
    """

    def split_words(name: str) -> set[str]:
        return {word.lower().removesuffix("s") for word in re.findall(r"[A-Z]?[a-z]{3,}|[A-Z]{3,}", name)}

    shared_word_counts = {
        name: len(split_words(name) & split_words(table_name)) for name in sorted(function_names)
    }
    similar_names = sorted(
        (name for name, word_count in shared_word_counts.items() if word_count),
        key=lambda name: -shared_word_counts[name],
    )
    recently_deployed = list(dict.fromkeys(deployed_names))[: MAX_FUNCTIONS // 3]
    return frozenset(list(dict.fromkeys([*recently_deployed, *similar_names]))[:MAX_FUNCTIONS])

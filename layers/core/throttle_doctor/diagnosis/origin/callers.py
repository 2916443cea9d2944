"""Identifies the callers that caused the load, and the functions that the throttling only slowed."""

from statistics import median

from throttle_doctor.diagnosis.origin.correlation import (
    MAX_RISE_OFFSET_MINUTES,
    Rise,
    compute_onset_demand,
    find_correlated_rise,
    find_onset_peak,
    get_onset_minutes,
    has_slowed,
    is_visible_to_callers,
)
from throttle_doctor.diagnosis.origin.load import LoadChange
from throttle_doctor.model.attribution import LambdaFunction, TracedCalls
from throttle_doctor.model.limits import WRITE
from throttle_doctor.model.operations import Operation, list_operations
from throttle_doctor.model.origin import MORE_CALLS_KINDS, Caller, CallerBasis, LoadKind
from throttle_doctor.model.time_series import Minute, to_datetime
from throttle_doctor.symptoms.baseline import MIN_RISE_RATIO
from throttle_doctor.symptoms.symptom import Symptom

MAX_NAMED_CALLERS = 3

# A caller's increase must be able to account for this share of the increase in load.
MIN_LOAD_SHARE = 0.3

# A job keeps a table busy only if an instance of its function is running most of the time.
MIN_JOB_CONCURRENCY = 0.5

# An invocation is published after it ends, with up to this delay.
INVOCATION_DELAY_MINUTES = 3


def identify_callers(symptom: Symptom, load: LoadChange) -> tuple[Caller, ...]:
    """Return the callers that may have caused `load`, most likely first."""
    if load.kind not in MORE_CALLS_KINDS:
        return ()
    traced_rises = _find_traced_rises(symptom, load)
    basis = CallerBasis.TRACED if traced_rises else CallerBasis.CORRELATED
    rises = traced_rises or _find_correlated_rises(symptom, load)
    callers = (
        Caller(name, basis, to_datetime(rise.start_minute), round(rise.before), round(rise.after))
        for name, rise in rises.items()
    )
    return tuple(callers)[:MAX_NAMED_CALLERS]


def list_slowed_functions(symptom: Symptom) -> list[str]:
    """Return the names of the functions that the throttling slowed, ordered by descending invocations."""
    functions = [
        function for function in symptom.evidence.attribution.functions if has_slowed(function, symptom)
    ]
    functions.sort(key=lambda function: -sum(function.invocations.values()))
    return [function.name for function in functions] if is_visible_to_callers(symptom) else []


def list_traced_calls(symptom: Symptom) -> list[tuple[TracedCalls, Operation]]:
    """Return the traced calls that may have used the scope. Application Signals does not report the index."""
    operations = {
        operation.name: operation
        for operation in list_operations(symptom.scope.index, symptom.scope.direction)
    }
    traced_calls = symptom.evidence.attribution.traced_calls
    return [(calls, operations[calls.operation]) for calls in traced_calls if calls.operation in operations]


def _find_traced_rises(symptom: Symptom, load: LoadChange) -> dict[str, Rise]:
    units_added = 60 * (compute_onset_demand(symptom) - (symptom.baseline.rate or 0))
    largest_request = symptom.evidence.get_metrics(symptom.scope).largest_request
    units_per_item = max(
        symptom.request_size.largest,
        *(largest_request.get(minute, 0) for minute in get_onset_minutes(symptom)),
    )
    candidates = []
    for traced, operation in list_traced_calls(symptom):
        if load.kind is LoadKind.JOB and operation.name != load.operation:
            continue
        rise = find_correlated_rise(traced.calls, symptom)
        if not rise:
            continue
        items_added = (find_onset_peak(traced.calls, symptom) - rise.before) * operation.items_per_request
        if items_added * units_per_item >= MIN_LOAD_SHARE * units_added:
            candidates.append((items_added, traced.service, rise))
    rises: dict[str, Rise] = {}
    for _, service, rise in sorted(candidates, reverse=True):
        rises.setdefault(service, rise)
    return rises


def _find_correlated_rises(symptom: Symptom, load: LoadChange) -> dict[str, Rise]:
    # Their traced calls did not rise, which rules them out.
    traced_services = {traced.service for traced, _ in list_traced_calls(symptom)}
    suspects = {
        function.name: rise
        for function in symptom.evidence.attribution.functions
        if function.name not in traced_services
        and (rise := find_correlated_rise(function.invocations, symptom))
        and _is_rise_sufficient(rise, symptom)
        and not _is_rise_after_throttling(function, rise, symptom)
        and _is_plausible_caller(function, rise, symptom, load)
    }
    return dict(sorted(suspects.items(), key=lambda item: (item[1].offset_minutes, -item[1].increase)))


def _is_rise_sufficient(rise: Rise, symptom: Symptom) -> bool:
    """Return whether `rise` is proportionally large enough to explain the increase in load.

    Even the table's only caller cannot triple the load with 10% more invocations.
    """
    baseline_rate = symptom.baseline.rate or 0
    load_increase = compute_onset_demand(symptom) - baseline_rate
    return rise.is_new or rise.increase * baseline_rate >= MIN_LOAD_SHARE * rise.before * load_increase


def _is_rise_after_throttling(function: LambdaFunction, rise: Rise, symptom: Symptom) -> bool:
    """Return whether `rise` began only after the first throttle, as with retries, dead letters and alarms.

    An invocation's timestamp is its start, so a real cause never appears late.
    """
    if rise.start_minute <= symptom.first_minute:
        return False
    counts = function.invocations
    baseline_peak = max(counts.get(minute, 0) for minute in symptom.baseline.minutes)
    return counts.get(symptom.first_minute, 0) <= baseline_peak


def _is_plausible_caller(function: LambdaFunction, rise: Rise, symptom: Symptom, load: LoadChange) -> bool:
    """Return whether `function` behaves like a throttled caller, which slows down as it waits and retries.

    A rise alone is insufficient: in a Region with many functions, some rise by chance.
    """
    is_slower = has_slowed(function, symptom)
    if is_slower:
        return True
    if not rise.is_new:
        return False
    if function.is_stream_consumer and symptom.scope.direction is WRITE:  # the writes may have triggered it
        return False
    if load.kind is LoadKind.JOB:  # its invocations may run until their timeout, throttled or not
        return estimate_concurrency(function, symptom) >= MIN_JOB_CONCURRENCY
    is_still_running = (
        median(function.invocations.get(minute, 0) for minute in get_onset_minutes(symptom)) > 0
    )
    # With timing as the only evidence, it must not have started after the load.
    is_slowdown_unobservable = is_slower is None or not is_visible_to_callers(symptom)
    return is_still_running and is_slowdown_unobservable and rise.lag_minutes <= 0


def estimate_concurrency(function: LambdaFunction, symptom: Symptom) -> float:
    """Return the average concurrency since the load began: total duration divided by elapsed time."""
    minutes = range(symptom.baseline.rise_start - 1, get_onset_minutes(symptom)[-1] + 1)
    busy_ms = {minute: n * function.duration_ms.get(minute, 0) for minute, n in function.invocations.items()}
    start_minute = min((minute for minute in minutes if minute in busy_ms), default=minutes.start)
    return sum(busy_ms.get(minute, 0) for minute in minutes) / 60_000 / (minutes.stop - start_minute)


def has_other_work(function: LambdaFunction, symptom: Symptom) -> bool:
    """Return whether `function` ever ran earlier while the table had only its baseline load."""
    rise_threshold = MIN_RISE_RATIO * (symptom.baseline.rate or 0)

    def has_load_rise(start: Minute) -> bool:
        minutes = range(start, start + MAX_RISE_OFFSET_MINUTES + 1)
        return any(symptom.traffic.rate.get(minute, 0) > rise_threshold for minute in minutes)

    earlier_run_minutes = [
        minute
        for minute, count in function.invocations.items()
        if count and minute < symptom.baseline.rise_start
    ]
    return not all(map(has_load_rise, earlier_run_minutes))


def has_stopped(function: LambdaFunction, symptom: Symptom) -> bool:
    """Return whether the throttling has lasted so long that another invocation would have been published."""
    max_run_minutes = max(function.duration_ms.values(), default=0) / 60_000
    next_run_end = max(function.invocations) + 1 + 2 * max_run_minutes
    return next_run_end + INVOCATION_DELAY_MINUTES < symptom.last_minute

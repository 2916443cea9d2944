"""Mock Lambda settings, and the Lambda and Application Signals series of a table's callers."""

from throttle_doctor.demo.account.points import MetricKey, PointRun, build_count_run, to_minute_range, to_runs
from throttle_doctor.demo.account.publishing import MetricRuns, build_latency_run
from throttle_doctor.demo.account.responses import Json, build_client_error
from throttle_doctor.model.attribution import AttributionData

_ITERATOR_AGE_MILLISECONDS = 500.0


class MockLambda:
    def __init__(self) -> None:
        self.reserved_concurrency: dict[str, int | None] = {}  # by function name

    def get_function_concurrency(self, params: Json) -> Json:
        if params["FunctionName"] not in self.reserved_concurrency:
            raise build_client_error("ResourceNotFoundException", "GetFunctionConcurrency", 404)
        reserved = self.reserved_concurrency[params["FunctionName"]]
        return {} if reserved is None else {"ReservedConcurrentExecutions": reserved}


def iter_caller_series(attribution_data: AttributionData, table_name: str) -> MetricRuns:
    """Yield the callers' series.

    As on AWS, each is published under two dimension sets with the same counts.
    """
    for function in attribution_data.functions:
        counts, durations_ms = sorted(function.invocations.items()), function.duration_ms
        for extra_dimensions in ({}, {"Resource": function.name}):
            invocations = MetricKey("AWS/Lambda", "Invocations").with_dimensions(
                FunctionName=function.name, **extra_dimensions
            )
            yield invocations, to_runs(build_count_run, function.invocations)
            durations = [
                PointRun(
                    to_minute_range(minute),
                    call_count * durations_ms[minute],
                    call_count,
                    durations_ms[minute],
                )
                for minute, call_count in counts
                if minute in durations_ms
            ]
            yield invocations._replace(name="Duration"), durations
            if function.is_stream_consumer:
                iterator_ages = dict.fromkeys(function.invocations, _ITERATOR_AGE_MILLISECONDS)
                yield invocations._replace(name="IteratorAge"), to_runs(build_count_run, iterator_ages)
    for traced in attribution_data.traced_calls:
        latency = MetricKey("ApplicationSignals", "Latency").with_dimensions(
            Environment="lambda:default" if attribution_data.find_function(traced.service) else "ecs:default",
            Service=traced.service,
            RemoteService="AWS::DynamoDB",
            RemoteOperation=traced.operation,
            RemoteResourceType="AWS::DynamoDB::Table",
            RemoteResourceIdentifier=table_name,
        )
        for metric in (latency, latency.with_dimensions(Operation="InternalOperation")):
            yield metric, to_runs(build_latency_run, traced.calls)

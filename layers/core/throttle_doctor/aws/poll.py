"""Polls a diagnosed table at low cost: reads its settings and a few series."""

from throttle_doctor.aws import metrics, scaling, series, tables
from throttle_doctor.aws.clients import AWS_ERRORS, Clients, describe_error
from throttle_doctor.errors import SourceFailed
from throttle_doctor.incidents.caller_throttles import (
    TABLE_WRITES,
    is_index_write_scope,
    list_single_operations,
)
from throttle_doctor.incidents.polling import PollPlan
from throttle_doctor.model.evidence import Evidence, EvidenceSource, MissingSource
from throttle_doctor.model.limits import Limit
from throttle_doctor.model.table import Table
from throttle_doctor.model.time_series import Period

_ON_DEMAND_LIMITS = (Limit.KEY_RANGE, Limit.ON_DEMAND_MAX, Limit.ACCOUNT)
_PROVISIONED_LIMITS = (Limit.KEY_RANGE, Limit.PROVISIONED)


def poll_table(clients: Clients, table_name: str, period: Period, plan: PollPlan) -> Evidence:
    """Return the table's settings and the series that `plan` selects, which are too few for a diagnosis.

    CloudWatch bills per series, so including the baseline window costs nothing.
    """
    table = tables.describe_table(clients, table_name)
    try:
        fetch_result = metrics.fetch_series(
            clients, _build_poll_queries(table, plan), period.minutes_with_baseline
        )
    except AWS_ERRORS as error:
        raise SourceFailed(f"Cannot read the metrics of {table_name}: {describe_error(error)}.") from error
    for query, status in fetch_result.failed_statuses.items():
        raise SourceFailed(f"CloudWatch returned status {status} for {query.metric}.")
    return series.attach_series(_build_evidence_with_scaling(clients, table, period), fetch_result.series)


def poll_table_settings(clients: Clients, table_name: str, period: Period) -> Evidence:
    """Return evidence with the table's description and scalable targets, and no series."""
    return _build_evidence_with_scaling(clients, tables.describe_table(clients, table_name), period)


def _build_poll_queries(table: Table, plan: PollPlan) -> list[metrics.MetricQuery]:
    limits = _ON_DEMAND_LIMITS if table.on_demand else _PROVISIONED_LIMITS
    poll_queries = []
    for scope in table.scopes:
        queries = series.ScopeQueries(table.name, scope)
        if scope in plan.scopes or plan.includes_all_scopes:
            poll_queries.append(queries.events)
        if scope in plan.scopes:
            poll_queries.append(queries.samples)
        if scope in plan.scopes_with_reasons:
            poll_queries += [queries.reasons[limit] for limit in limits]
        if scope in plan.scopes_with_calls:
            poll_queries += [
                series.build_throttled_requests_query(table.name, operation)
                for operation in list_single_operations(scope)
            ]
        # The table's write events can duplicate those of an index. These series distinguish the two.
        if scope == TABLE_WRITES and any(map(is_index_write_scope, plan.scopes)):
            poll_queries += [queries.consumed, *(queries.reasons[limit] for limit in limits)]
    return list(dict.fromkeys(poll_queries))


def _build_evidence_with_scaling(clients: Clients, table: Table, period: Period) -> Evidence:
    try:
        return Evidence(table, period, scaling=scaling.fetch_targets(clients, table))
    except AWS_ERRORS as error:
        gap = MissingSource(EvidenceSource.SCALING_TARGETS, describe_error(error))
        return Evidence(table, period, gaps=(gap,))

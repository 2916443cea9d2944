"""Reads auto scaling targets and policies, either for an entire Region or for the named tables."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from throttle_doctor.aws import scaling
from throttle_doctor.aws.clients import Clients
from throttle_doctor.model.scaling import ScalableTarget, parse_table_name
from throttle_doctor.model.table import Table

type TargetsByTable = dict[str, list[ScalableTarget]]


def fetch_targets_by_table(clients: Clients, tables: Sequence[Table], whole_region: bool) -> TargetsByTable:
    if not whole_region:
        return {table.name: list(scaling.fetch_targets(clients, table)) for table in tables}
    targets_by_table = defaultdict(list)
    pages = clients.autoscaling.get_paginator("describe_scalable_targets").paginate(
        ServiceNamespace="dynamodb"
    )
    for target in (target for page in pages for target in page["ScalableTargets"]):
        targets_by_table[parse_table_name(target["ResourceId"])].append(scaling.parse_target(target))
    return targets_by_table


def attach_policies(clients: Clients, targets: TargetsByTable, whole_region: bool) -> TargetsByTable:
    records_by_table = defaultdict(list)
    for record in _iter_policy_records(clients, targets, whole_region):
        records_by_table[parse_table_name(record["ResourceId"])].append(record)
    return {
        name: [scaling.attach_policy(target, records_by_table[name]) for target in table_targets]
        for name, table_targets in targets.items()
    }


def _iter_policy_records(
    clients: Clients, targets: TargetsByTable, whole_region: bool
) -> Iterator[scaling.ScalingRecord]:
    if whole_region and targets:
        paginator = clients.autoscaling.get_paginator("describe_scaling_policies")
        for page in paginator.paginate(ServiceNamespace="dynamodb"):
            yield from page["ScalingPolicies"]
        return
    for name, table_targets in targets.items():
        for index in {target.scope.index for target in table_targets}:
            yield from scaling.iter_records(clients, scaling.POLICIES, name, index)

from types import SimpleNamespace

import pytest

from throttle_doctor.aws.tables import describe_table


def describe_stubbed_table(**fields):
    table = {
        "TableName": "orders",
        "TableArn": "arn:aws:dynamodb:eu-west-1:111122223333:table/orders",
    } | fields
    dynamodb = SimpleNamespace(describe_table=lambda **_: {"Table": table})
    return describe_table(SimpleNamespace(dynamodb=dynamodb), "orders")


def build_read_override(units):
    return {"ProvisionedThroughputOverride": {"ReadCapacityUnits": units}}


def test_describe_table_parses_replica_read_overrides():
    table = describe_stubbed_table(
        GlobalSecondaryIndexes=[{"IndexName": "a"}, {"IndexName": "b"}],
        Replicas=[
            {
                "RegionName": "us-west-2",
                "GlobalSecondaryIndexes": [{"IndexName": "a"} | build_read_override(9), {"IndexName": "b"}],
            },
            {"RegionName": "us-east-1"} | build_read_override(700),
            {"RegionName": "eu-west-1"} | build_read_override(5),
        ],
    )
    assert table.replica_regions == ("us-east-1", "us-west-2")
    assert [resource.read_capacity_elsewhere for resource in table.resources] == [
        (("us-east-1", 700),),
        (("us-west-2", 9),),
        (),
    ]


@pytest.mark.parametrize(("mode", "shared"), [("ENABLED", True), ("ENABLED_WITH_OVERRIDES", False)])
def test_describe_table_sets_replicas_share_reads_from_replication_mode(mode, shared):
    assert describe_stubbed_table(GlobalTableSettingsReplicationMode=mode).replicas_share_reads is shared


@pytest.mark.parametrize(("status", "updating"), [("UPDATING", True), ("CREATING", False), ("ACTIVE", False)])
def test_describe_table_reports_updating_while_index_updates(status, updating):
    indexes = [{"IndexName": "a", "IndexStatus": status}]
    assert describe_stubbed_table(TableStatus="ACTIVE", GlobalSecondaryIndexes=indexes).updating is updating


def test_describe_table_reads_each_replica_account_from_its_arn():
    arns = {
        "us-east-1": "arn:aws:dynamodb:us-east-1:444455556666:table/orders",
        "us-west-2": "arn:aws:dynamodb:us-west-2:111122223333:table/orders",
    }
    table = describe_stubbed_table(
        Replicas=[{"RegionName": region, "ReplicaArn": arn} for region, arn in arns.items()]
    )
    assert {region: table.format_arn(region) for region in arns} == arns
    assert table.same_account_regions == ("eu-west-1", "us-west-2")

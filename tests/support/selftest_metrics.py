"""Builds the CloudWatch metric data that DynamoDB would publish for the selftest table."""

from throttle_doctor.selftest.load import UNITS_PER_WRITE
from throttle_doctor.selftest.resources import INDEX_NAME


def build_minute_metrics(table, timestamp, accepted_count, throttled_count):
    """Return one minute of metric data in which the table throttles writes and the index does not."""
    table_dimensions = [{"Name": "TableName", "Value": table}]
    index_dimensions = [*table_dimensions, {"Name": "GlobalSecondaryIndexName", "Value": INDEX_NAME}]
    update_dimensions = [*table_dimensions, {"Name": "Operation", "Value": "UpdateItem"}]
    points = [
        ("ProvisionedWriteCapacityUnits", table_dimensions, 1),
        ("ProvisionedWriteCapacityUnits", index_dimensions, 1),
        *[("ConsumedWriteCapacityUnits", table_dimensions, UNITS_PER_WRITE)] * accepted_count,
        *[("ConsumedWriteCapacityUnits", index_dimensions, 2 * UNITS_PER_WRITE)] * accepted_count,
        *[("SuccessfulRequestLatency", update_dimensions, 10)] * accepted_count,
        ("WriteThrottleEvents", table_dimensions, throttled_count),
        ("WriteProvisionedThroughputThrottleEvents", table_dimensions, throttled_count),
        ("ThrottledRequests", update_dimensions, throttled_count),
    ]
    return [
        {"MetricName": name, "Dimensions": dimensions, "Value": value, "Timestamp": timestamp}
        for name, dimensions, value in points
        if value
    ]

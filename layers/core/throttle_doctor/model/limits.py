"""DynamoDB's limits and AWS's names for them. Quoted titles are pages of the DynamoDB Developer Guide."""

from datetime import timedelta
from enum import StrEnum


class Direction(StrEnum):
    READ = "read"
    WRITE = "write"

    @property
    def unit(self) -> str:
        return "RCU" if self is Direction.READ else "WCU"


class Limit(StrEnum):
    PROVISIONED = "provisioned"
    KEY_RANGE = "key_range"
    ACCOUNT = "account"
    ON_DEMAND_MAX = "on_demand_max"
    DECREASE_QUOTA = "decrease_quota"
    UNKNOWN = "unknown"


READ, WRITE = Direction.READ, Direction.WRITE

# A throttling reason is {Table|Index}{Read|Write} and one of these. ("Diagnosing throttling")
REASON_SUFFIX = {
    Limit.PROVISIONED: "ProvisionedThroughputExceeded",
    Limit.KEY_RANGE: "KeyRangeThroughputExceeded",
    Limit.ACCOUNT: "AccountLimitExceeded",
    Limit.ON_DEMAND_MAX: "MaxOnDemandThroughputExceeded",
}

# The values of the Operation dimension. A PartiQL call may read or write. ("Metrics and dimensions")
OPERATIONS = {
    READ: ("GetItem", "Query", "Scan", "BatchGetItem", "TransactGetItems"),
    WRITE: ("PutItem", "UpdateItem", "DeleteItem", "BatchWriteItem", "TransactWriteItems"),
}
PARTIQL_OPERATIONS = ("ExecuteStatement", "BatchExecuteStatement", "ExecuteTransaction")

# "Constraints in Amazon DynamoDB". A PartiQL batch also holds 25 statements.
MAX_BATCH_GET_KEYS = 100
MAX_BATCH_WRITE_ITEMS = 25

# "Naming rules". An index's name follows the same rule.
TABLE_NAME_PATTERN = r"[A-Za-z0-9_.-]{3,255}"

# "Best practices for designing and using partition keys effectively"
PARTITION_UNITS_PER_SECOND = {READ: 3_000, WRITE: 1_000}
UNIT_BYTES = {READ: 4_096, WRITE: 1_024}
MIN_REQUEST_UNITS = {READ: 0.5, WRITE: 1}

# "Burst and adaptive capacity"
BURST_SECONDS = 300

# "On-demand capacity mode", and "Considerations when switching capacity modes"
NEW_TABLE_WARM_THROUGHPUT = {READ: 12_000, WRITE: 4_000}
ON_DEMAND_PEAK_MULTIPLE = 2
ON_DEMAND_GROWTH_MINUTES = 30
MAX_ON_DEMAND_SWITCHES_PER_DAY = 4

# "Quotas in Amazon DynamoDB". The account quota counts provisioned capacity only.
DEFAULT_TABLE_QUOTA = 40_000
DEFAULT_ACCOUNT_QUOTA = 80_000
TABLE_QUOTA_CODE = {READ: "L-CF0CBE56", WRITE: "L-AB614373"}
ACCOUNT_QUOTA_CODE = {READ: "L-34F6A552", WRITE: "L-34F8CCC8"}
FREE_DECREASES_PER_DAY = 4
DECREASE_INTERVAL = timedelta(hours=1)
DECREASE_RULE_TEXT = f"DynamoDB allows {FREE_DECREASES_PER_DAY} decreases a UTC day, then one an hour."

# "Managing throughput capacity automatically with DynamoDB auto scaling"
DEFAULT_TARGET_UTILIZATION = 70
MIN_TARGET_UTILIZATION = 20
SCALE_OUT_AFTER_MINUTES = 2
SCALE_IN_AFTER_MINUTES = 15

# The highest default attempt count of any AWS SDK. Each throttled attempt is one throttle event.
MAX_SDK_ATTEMPTS = 10

# On a nearly idle table, fewer events can be a large share of traffic, yet come from two retried requests.
MIN_SIGNIFICANT_EVENTS = 2 * MAX_SDK_ATTEMPTS

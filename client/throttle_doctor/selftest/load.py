"""Generates writes that reliably throttle a table with 1 WCU.

Such a table has been recorded accepting 26 WCU per second for six minutes, so the load is 20 times that. An
update is charged by the size of the item, so only the first write sends a large payload.
"""

from datetime import datetime, timedelta

from botocore.exceptions import ClientError

from throttle_doctor.aws.clients import Clients, get_error_code
from throttle_doctor.model.limits import UNIT_BYTES, WRITE
from throttle_doctor.selftest.clock import Clock

UNITS_PER_WRITE = 100
WRITES_PER_SECOND = 5  # 500 WCU in total, half of one partition's limit

# The throttle rate that is still reached when network latency makes each write take half a second.
MIN_THROTTLE_EVENTS_PER_MINUTE = 100

PARTITION_KEY, INDEX_KEY = "id", "turn"

_THROTTLE_ERROR_CODES = ("ProvisionedThroughputExceededException", "ThrottlingException")


class LoadGenerator:
    def __init__(self, clients: Clients, table_name: str, clock: Clock) -> None:
        self._dynamodb = clients.best_effort.dynamodb  # this client has no retries or backoff
        self._table_name, self._clock = table_name, clock
        self.accepted_count = 0
        self.throttled_count = 0
        self.first_throttled_at: datetime | None = None

    def run_until(self, deadline: datetime) -> None:
        while (now := self._clock.now()) < deadline and not self._clock.is_interrupted:
            self._write_item()
            self._clock.sleep_until(now + timedelta(seconds=1 / WRITES_PER_SECOND))

    def _write_item(self) -> None:
        # Changing the index key causes a delete and a put in the index, so the index throttles too.
        values = {INDEX_KEY: str(self.accepted_count)}
        if not self.accepted_count:
            values["filler"] = "x" * UNITS_PER_WRITE * UNIT_BYTES[WRITE]
        try:
            self._dynamodb.update_item(
                TableName=self._table_name,
                Key={PARTITION_KEY: {"S": "selftest"}},
                UpdateExpression="SET " + ", ".join(f"#{name} = :{name}" for name in values),
                ExpressionAttributeNames={f"#{name}": name for name in values},
                ExpressionAttributeValues={f":{name}": {"S": value} for name, value in values.items()},
            )
        except ClientError as error:
            if get_error_code(error) not in _THROTTLE_ERROR_CODES:
                raise
            self.throttled_count += 1
            self.first_throttled_at = self.first_throttled_at or self._clock.now()
        else:
            self.accepted_count += 1

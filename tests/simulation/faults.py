"""Injects a plan's faults, and groups fault types by the delays and duplicates that they permit."""

from botocore.exceptions import ReadTimeoutError

from tests.simulation.aws.deployment import FINDINGS_TABLE_NAME
from tests.simulation.plan import FaultType, to_run_minute
from throttle_doctor.demo.account.responses import build_client_error
from throttle_doctor.demo.stack import ACCOUNT

CLOCK_SKEW_SECONDS = 2 * 3_600
METRIC_DELAY_SECONDS = 20 * 60

# The SDK's mean backoff over the two retries of a server error.
RETRY_BACKOFF_SECONDS = 1.5

CLOCK_FAULTS = {FaultType.CLOCK_AHEAD, FaultType.CLOCK_BEHIND}

# These faults either return a server error or time out.
SERVICE_FAULTS = {
    *(
        FaultType.METRICS,
        FaultType.LIST_METRICS,
        FaultType.DESCRIBE_TABLE,
        FaultType.TAGS,
        FaultType.AUTO_SCALING,
    ),
    *(FaultType.FINDINGS_TABLE, FaultType.OUTBOX_DELETE, FaultType.QUEUE, FaultType.TOPIC, FaultType.BUS),
}

# These faults prevent the stack from detecting an outage.
DETECTION_FAULTS = {
    *(
        FaultType.METRICS,
        FaultType.LATE_METRICS,
        FaultType.DESCRIBE_TABLE,
        FaultType.SPOKE_ACCESS_DENIED,
        FaultType.SPOKE_TIMEOUT,
    ),
    *(FaultType.QUEUE, FaultType.CLOCK_AHEAD, FaultType.CLOCK_BEHIND),
}

WRITE_FAULTS = {FaultType.FINDINGS_TABLE, FaultType.ABORTED_INVOCATIONS, FaultType.LOST_RESPONSES}

# These faults prevent storing or sending a message. Only they and `DETECTION_FAULTS` permit a delay.
EMAIL_DELIVERY_FAULTS = WRITE_FAULTS | {FaultType.TOPIC, FaultType.POISON_MESSAGE}
EVENT_DELIVERY_FAULTS = WRITE_FAULTS | {FaultType.BUS}

# These faults prevent a hub from sweeping a spoke completely.
SPOKE_SWEEP_FAULTS = {
    FaultType.SPOKE_ACCESS_DENIED,
    FaultType.SPOKE_TIMEOUT,
    FaultType.METRICS,
    FaultType.LIST_METRICS,
    FaultType.AUTO_SCALING,
}

# These faults can leave a delivered message unrecorded, so that it is sent again.
DUPLICATE_MESSAGE_FAULTS = WRITE_FAULTS | {FaultType.OUTBOX_DELETE}


def filter_faults(faults, fault_types, account, table=None):
    return [
        fault
        for fault in faults
        if fault.fault_type in fault_types
        and fault.account in (None, account)
        and fault.table in (None, table)
    ]


class FaultInjector:
    def __init__(self, faults, clock, rng):
        self._faults, self._clock, self._rng = faults, clock, rng
        self._minute, self._active_faults = None, {}

    def _get_active_faults(self, account):
        minute = int(to_run_minute(self._clock.now))
        if minute != self._minute:
            self._minute, self._active_faults = minute, {}
            for fault in self._faults:
                if minute in fault.minutes:
                    self._active_faults.setdefault(fault.account, []).append(fault)
        return [*self._active_faults.get(None, ()), *self._active_faults.get(account, ())]

    def should_inject(self, fault_type, account=ACCOUNT):
        return any(
            fault.fault_type is fault_type and self._rng.random() < fault.probability
            for fault in self._get_active_faults(account)
        )

    def get_clock_skew(self):
        return CLOCK_SKEW_SECONDS * (
            self.should_inject(FaultType.CLOCK_AHEAD) - self.should_inject(FaultType.CLOCK_BEHIND)
        )

    def inject_before_call(self, call, invocation, elapsed_seconds):
        """Raise if a fault applies to `call`. `elapsed_seconds` of latency count toward a timeout."""
        account = call.params["RoleArn"].split(":")[4] if "RoleArn" in call.params else call.client.account
        for fault in self._get_active_faults(account):
            if _matches_call(fault, call, account) and self._rng.random() < fault.probability:
                self._raise_fault(fault, call, invocation, elapsed_seconds)

    def inject_after_call(self, call, invocation):
        if self.should_inject(FaultType.ABORTED_INVOCATIONS):
            invocation.abort()
        if _is_stack_resource_call(call) and self.should_inject(FaultType.LOST_RESPONSES):
            invocation.consume_time(call.client.compute_total_timeout())
            raise ReadTimeoutError(endpoint_url="")

    def _raise_fault(self, fault, call, invocation, elapsed_seconds):
        if fault.times_out or fault.fault_type is FaultType.SPOKE_TIMEOUT:
            invocation.consume_time(call.client.compute_total_timeout() - elapsed_seconds)
            raise ReadTimeoutError(endpoint_url="")
        match fault.fault_type:
            case FaultType.SPOKE_ACCESS_DENIED:
                raise build_client_error("AccessDenied", call.operation, 403)
            case FaultType.POISON_MESSAGE:
                raise build_client_error("InvalidParameter", call.operation)
        if call.client.meta.config.retries["total_max_attempts"] > 1:
            invocation.consume_time(RETRY_BACKOFF_SECONDS)
        raise build_client_error("InternalServerError", call.operation, 500)


def _matches_call(fault, call, account):
    service, operation = call.client.service, call.operation
    match fault.fault_type:
        case FaultType.METRICS:
            return operation == "GetMetricData"
        case FaultType.LIST_METRICS:
            return operation == "ListMetrics"
        case FaultType.DESCRIBE_TABLE:
            return operation == "DescribeTable"
        case FaultType.TAGS:
            return operation == "ListTagsOfResource"
        case FaultType.AUTO_SCALING:
            return service == "application-autoscaling"
        case FaultType.SPOKE_ACCESS_DENIED:
            return account != ACCOUNT
        case FaultType.SPOKE_TIMEOUT:  # the hub calls STS in its own Region
            return account != ACCOUNT and service != "sts"
        case FaultType.FINDINGS_TABLE:
            return service == "dynamodb" and _is_stack_resource_call(call)
        case FaultType.OUTBOX_DELETE:
            return operation in ("BatchWriteItem", "DeleteItem")
        case FaultType.QUEUE:
            return service == "sqs"
        case FaultType.TOPIC:
            return service == "sns"
        case FaultType.POISON_MESSAGE:
            return service == "sns" and fault.table in call.params["Message"]
        case FaultType.BUS:
            return service == "events"
    return False


def _is_stack_resource_call(call):
    if call.client.service == "dynamodb":
        return (
            call.operation != "ListTagsOfResource"
            and call.params.get("TableName", FINDINGS_TABLE_NAME) == FINDINGS_TABLE_NAME
        )
    return call.client.service in ("sqs", "sns", "events")

"""Detects which AWS service raised an error, because many services share DynamoDB's error codes."""

import re
from enum import Enum, auto

from throttle_doctor.explain.operations import find_explicit_operations, is_dynamodb_operation
from throttle_doctor.explain.signatures import STATEMENT_ERROR_CODE, compile_phrase, find_captures

# Glue, Timestream, Kendra, the RDS Data API and others have operations of these names too.
_SHARED_OPERATION = re.compile(
    r"Query|.*Statement|(?:Create|Update|Delete)Table|.*agResource|.*ResourcePolicy"
    r"|.*Backups?(?<!ContinuousBackups)(?<!FromBackup)|.*(?:Ex|Im)ports?|DescribeEndpoints"
)

# An SDK message, CloudTrail field or Step Functions error that states the service.
_EXPLICIT_SERVICE = compile_phrase(
    r"\(service: ([a-z\d]+)|operation error ([a-z\d\s-]{2,40}):|eventsource\W{2,8}([a-z\d-]+)\.amazonaws"
    r"|services\.([a-z\d]+)\.model\.\w*exception|aws::(\w+)::errors"
    r"|amazon\.(\w+)\.(?:model\.|amazon)\w*exception"
    r"|aws\\(\w+)\\exception|://([a-z\d.-]+?)\.[a-z]{2}-[a-z-]+\d\.amazonaws|com\.amazonaws\.(\w+)\.v\d+#"
    r"|@aws-sdk/client-([a-z\d-]+)"
)
_DYNAMODB_SERVICE = re.compile(r"(?:amazon)?dynamodb(?:v2)?")
_DAX_CLIENT = re.compile(
    r"amazon[.-]?dax|aws-dax-go|@aws-sdk/lib-dax|\bdaxs?://|\.dax-clusters\.|clustercfg\.dax\."
    r"|dax(?:service|client)(?:error|exception)"
)
_DAX_MANAGEMENT = re.compile(
    r"dax\.model\.|(?:describe|create|update|delete)(?:cluster|subnetgroup|parameter)|replicationfactor"
)
# DAX forwards these codes from the table. Its own code is ThrottlingException.
_TABLE_ERROR_CODE = re.compile(r"provisionedthroughputexceeded|requestlimitexceeded")
_STREAMS = compile_phrase(
    r"dynamodb[_-]? streams?(?:client|exception|\W)|streams\.dynamodb|getrecords|getsharditerator"
)
_OTHER_SERVICE = compile_phrase(
    r"kinesis(?!streamingdest)|shard|for stream|firehose|textract|rekognition|provisioned rate exceeded"
    r"|bedrock|\bec2(?!-)|\bkms|\bssm|\bsqs|\bsns|\bsts\b|\biam\b(?!:)|\bs3\b|api gateway|cloud watch"
    r"|auto scaling|scalable target|toomanyrequests|timestream|kendra|\bglue\b|athena"
    r"|secrets manager|describe stack|sending rate|for logstreamname"
    r"|\bthrottling: rate exceeded"  # The Query protocol's error code. DynamoDB does not use that protocol.
)
# DynamoDB's request IDs are 52 alphanumeric characters. Other services use UUIDs.
_REQUEST_ID = re.compile(r"request[\s_-]?id\W{1,8}(?:some\W+)?[a-z\d]{52}\b")
_DYNAMODB_MENTION = re.compile(r"[dp]ynamo|electrodb")  # Also matches Dynamoose, Dynamoid and PynamoDB.
_DYNAMODB_FRAME = re.compile(r'(?:\bat |file ")(?:async )?(?:\S+ \()?\S{0,300}?(?:[dp]ynamo|electrodb)')
_FAILURE_KEYWORD = re.compile(r"err|fail|warn|fatal|caught|throttled|retrying|exception: |rate exceeded")


class SourceService(Enum):
    DYNAMODB = auto()
    DAX = auto()
    OTHER = auto()
    UNKNOWN = auto()


def detect_service(lowercase_text: str, operation: str | None) -> SourceService:
    """Return the service that raised an error whose code and message are not unique to DynamoDB."""
    if (
        "dax" in lowercase_text
        and _DAX_CLIENT.search(lowercase_text)
        and not _DAX_MANAGEMENT.search(lowercase_text)
    ):
        return SourceService.DYNAMODB if _TABLE_ERROR_CODE.search(lowercase_text) else SourceService.DAX
    services = find_captures(_EXPLICIT_SERVICE, lowercase_text)
    explicit_operations = find_explicit_operations(lowercase_text)
    if any(map(_DYNAMODB_SERVICE.fullmatch, services)):
        # DynamoDB Streams shares DynamoDB's Java package and CloudTrail event source.
        is_streams = _STREAMS.search(lowercase_text) or explicit_operations & {
            "describestream",
            "liststreams",
        }
        other_services = {name for name in services if not _DYNAMODB_SERVICE.fullmatch(name)}
        is_other_service = not operation and (is_streams or other_services)
        return SourceService.OTHER if is_other_service else SourceService.DYNAMODB
    if services or (explicit_operations and not any(map(is_dynamodb_operation, explicit_operations))):
        return SourceService.OTHER
    if "(limitexceededexception)" in lowercase_text:  # Kinesis uses this code to throttle DescribeLimits.
        return SourceService.OTHER
    if "(toomanyrequestsexception)" in lowercase_text:  # DynamoDB does not have this code.
        return SourceService.OTHER
    if operation and not _SHARED_OPERATION.fullmatch(operation):
        return SourceService.DYNAMODB
    if operation and "provisionedthroughputexceeded" in lowercase_text:  # Only DynamoDB has both.
        return SourceService.DYNAMODB
    if "tablename" in lowercase_text and STATEMENT_ERROR_CODE.search(lowercase_text):
        return SourceService.DYNAMODB
    if _STREAMS.search(lowercase_text) or _OTHER_SERVICE.search(lowercase_text):
        return SourceService.OTHER
    mentions_dynamodb = _DYNAMODB_MENTION.search(lowercase_text) and (
        _FAILURE_KEYWORD.search(lowercase_text) or _DYNAMODB_FRAME.search(lowercase_text)
    )
    if mentions_dynamodb or _REQUEST_ID.search(lowercase_text):
        return SourceService.DYNAMODB
    return SourceService.UNKNOWN

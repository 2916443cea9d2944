"""Sample errors in the formats that SDKs and tools print, written for these tests and model-labelled."""

import json

PROVISIONED_MESSAGE = (
    "The level of configured provisioned throughput for the table was exceeded. "
    "Consider increasing your provisioning level with the UpdateTable API."
)
PROVISIONED_INDEX_MESSAGE = (
    "The level of configured provisioned throughput for one or more global secondary indexes of the table "
    "was exceeded. Consider increasing your provisioning level for the under-provisioned global secondary "
    "indexes with the UpdateTable API"
)
ON_DEMAND_MESSAGE = (
    "Throughput exceeds the current capacity of your table or index. DynamoDB is automatically scaling your "
    "table or index so please try again shortly. If exceptions persist, check if you have a hot key: "
    "https://docs.aws.amazon.com/amazondynamodb/latest/developerguide/bp-partition-key-design.html"
)
ON_DEMAND_MAX_MESSAGE = "Throughput exceeds the maximum OnDemandThroughput configured on table or index"
ACCOUNT_LIMIT_MESSAGE = "Throughput exceeds the current throughput limit for your account."
DECREASE_QUOTA_MESSAGE = (
    "Subscriber limit exceeded: Provisioned throughput decreases are limited within a given UTC day. After "
    "the first 4 decreases, each subsequent decrease in the same UTC day can be performed at most once every "
    "3600 seconds. Number of decreases today: 4. Last decrease at Friday, October 9, 2026 at 1:21:34 PM "
    "Coordinated Universal Time. Next decrease can be made at Friday, October 9, 2026 at 2:21:34\u202fPM "
    "Coordinated Universal Time"
)
THROUGHPUT_ERROR_CODE = "ProvisionedThroughputExceededException"
REQUEST_ID = "Q1W2E3R4T5Y6U7I8O9P0A1S2D3VV4KQNSO5AEMVJF66Q9ASUAAJG"


def build_arn(path):
    return f"arn:aws:dynamodb:eu-west-1:111122223333:table/{path}"


def format_boto_error(code, operation, message):
    call = f"when calling the {operation} operation (reached max retries: 3)"
    return f"An error occurred ({code}) {call}: {message}"


def build_error_body(*reasons, message=PROVISIONED_MESSAGE):
    return {
        "__type": f"com.amazonaws.dynamodb.v20120810#{THROUGHPUT_ERROR_CODE}",
        "ThrottlingReasons": [{"reason": reason, "resource": build_arn(path)} for reason, path in reasons],
        "message": message,
    }


def build_cloudtrail_record(
    operation, table, source="dynamodb", code="ThrottlingException", message="Rate exceeded"
):
    return {
        "eventVersion": "1.10",
        "eventTime": "2026-10-09T13:30:00Z",
        "eventSource": f"{source}.amazonaws.com",
        "eventName": operation,
        "awsRegion": "us-west-2",
        "errorCode": code,
        "errorMessage": message,
        "requestParameters": {
            "keySchema": [{"attributeName": "pk"}, {"attributeName": "sk"}],
            "tableName": table,
        },
    }


HOT_KEY_ERROR = json.dumps(build_error_body(("TableWriteKeyRangeThroughputExceeded", "orders")))
PUT_ITEM_ERROR = format_boto_error(THROUGHPUT_ERROR_CODE, "PutItem", PROVISIONED_MESSAGE)
JAVA_ERROR = (
    f"software.amazon.awssdk.services.dynamodb.model.{THROUGHPUT_ERROR_CODE}: {PROVISIONED_MESSAGE} "
    f"(Service: DynamoDb, Status Code: 400, Request ID: {REQUEST_ID})"
)
NODE_ERROR_DUMP = f"""{THROUGHPUT_ERROR_CODE}: {PROVISIONED_MESSAGE}
    at throwDefaultError (/app/node_modules/@smithy/smithy-client/dist-cjs/index.js:388:20)
    at async save (/app/cart.js:12:3) {{
  '$fault': 'client',
  ThrottlingReasons: [
    {{
      reason: 'IndexWriteProvisionedThroughputExceeded',
      resource: '{build_arn("Carts/index/by-user")}'
    }}
  ],
  __type: 'com.amazonaws.dynamodb.v20120810#{THROUGHPUT_ERROR_CODE}'
}}"""

DAX_ERROR = (
    "software.amazon.dax.exceptions.DaxServiceException: [4.37.38.39.50] ThrottlingException: Rate of "
    "requests exceeds the allowed throughput (Service: AmazonDax; Status Code: 400) "
    "endpoint=dax://orders-cache.l6fzcv.dax-clusters.us-east-1.amazonaws.com\n"
    "\tat software.amazon.dax.ClusterDaxAsyncClient.getItem(ClusterDaxAsyncClient.java:220)"
)

# Each value is the text of one error, and its expected "limit direction table index".
THROTTLE_SAMPLES = {
    "curled quotes": (
        "\u201creason\u201d: \u201cTableReadKeyRangeThroughputExceeded\u201d, "
        f"\u201c{build_arn('orders')}\u201d",
        "key_range read orders -",
    ),
    "truncated": (f"Error: {PROVISIONED_MESSAGE[:57]}...", "unknown - - -"),
    "boto3": (format_boto_error(THROUGHPUT_ERROR_CODE, "Query", PROVISIONED_MESSAGE), "unknown read - -"),
    "boto3 logged, then chained": (
        f"""2026-10-09 13:30:00,120 ERROR not saved: {PUT_ITEM_ERROR}
Traceback (most recent call last):
  File "/app/store.py", line 9, in save
    client.put_item(TableName=table_name, Item=item)
botocore.errorfactory.{THROUGHPUT_ERROR_CODE}: {PUT_ITEM_ERROR}

The above exception was the direct cause of the following exception:

Traceback (most recent call last):
  File "/app/store.py", line 11, in save
    raise NotSaved(error) from error
store.NotSaved: {PUT_ITEM_ERROR}""",
        "unknown write - -",
    ),
    "boto3 with the reason on the next line": (
        f"ERROR {format_boto_error(THROUGHPUT_ERROR_CODE, 'GetItem', PROVISIONED_MESSAGE)}\n"
        f"ERROR reason=TableReadProvisionedThroughputExceeded resource={build_arn('users')}",
        "provisioned read users -",
    ),
    "boto3 with its response printed below": (
        f"{PUT_ITEM_ERROR}\n" + repr({"Error": {"Code": THROUGHPUT_ERROR_CODE}, **json.loads(HOT_KEY_ERROR)}),
        "key_range write orders -",
    ),
    "one statement of a batch": (
        "{'TableName': 'seats', 'Error': {'Code': 'ThrottlingError'}}",
        "unknown - seats -",
    ),
    "pynamodb": (
        f"pynamodb.exceptions.PutError: Failed to put item: An error occurred ({THROUGHPUT_ERROR_CODE}) "
        f"on request ({REQUEST_ID}) on table (Thread.v2) when calling the PutItem operation: "
        f"{PROVISIONED_MESSAGE}",
        "unknown write Thread.v2 -",
    ),
    "lambda's error document": (
        json.dumps(
            {
                "errorType": THROUGHPUT_ERROR_CODE,
                "errorMessage": PROVISIONED_MESSAGE,
                "ThrottlingReasons": [
                    {"resource": build_arn("users"), "reason": "TableReadKeyRangeThroughputExceeded"}
                ],
                "stack": [
                    f"{THROUGHPUT_ERROR_CODE}: {PROVISIONED_MESSAGE}",
                    "    at handler (/var/task/index.js:3:1)",
                ],
            }
        ),
        "key_range read users -",
    ),
    "node": (NODE_ERROR_DUMP, "provisioned write Carts by-user"),
    "json in json in json": (
        json.dumps({"Cause": json.dumps({"errorMessage": HOT_KEY_ERROR.replace("/", "\\/")})}),
        "key_range write orders -",
    ),
    "csv export": ('1791552600000,"' + HOT_KEY_ERROR.replace('"', '""') + '"', "key_range write orders -"),
    "java, logged and wrapped": (
        f"""13:30:00.120 [main] ERROR shop.Store - not saved: {PROVISIONED_MESSAGE}
java.util.concurrent.CompletionException: {JAVA_ERROR}
\tat shop.Store.getItem(Store.java:40)
Caused by: {JAVA_ERROR}
\tat software.amazon.awssdk.services.dynamodb.DefaultDynamoDbClient.updateItem(Unknown Source)
\t... 12 more""",
        "unknown write - -",
    ),
    "java's reasons": (
        f"{JAVA_ERROR} [ThrottlingReason(Reason=IndexReadAccountLimitExceeded, "
        f"Resource={build_arn('log/index/day')})]",
        "account read log day",
    ),
    "java's class alone": (
        f"com.amazonaws.services.dynamodbv2.model.{THROUGHPUT_ERROR_CODE}",
        "unknown - - -",
    ),
    "spark on glue": (
        "Lost task 3.0 in stage 1.0 (TID 9, ip-10-0-0-1.ec2.internal, executor 2): com.amazonaws.services."
        f"dynamodbv2.model.AmazonDynamoDBException: {ON_DEMAND_MESSAGE} (Service: AmazonDynamoDBv2)",
        "unknown - - -",
    ),
    "kotlin": (
        f"aws.sdk.kotlin.services.dynamodb.model.ThrottlingException: {ON_DEMAND_MAX_MESSAGE}",
        "on_demand_max - - -",
    ),
    "go v1": (
        f"ThrottlingException: Rate exceeded\n\tstatus code: 400, request id: {REQUEST_ID}",
        "control_plane - - -",
    ),
    "go v1 with its dump": (
        f"{THROUGHPUT_ERROR_CODE}: {PROVISIONED_MESSAGE}\n"
        f'{{\n  RespMetadata: {{}},\n  Message_: "{PROVISIONED_MESSAGE}"\n}}',
        "unknown - - -",
    ),
    "go v2": (
        "operation error DynamoDB: Scan, exceeded maximum number of attempts, 3, https response error "
        f"StatusCode: 400, RequestID: {REQUEST_ID}, RequestLimitExceeded: {ACCOUNT_LIMIT_MESSAGE}",
        "account read - -",
    ),
    ".net": (
        f"""Amazon.DynamoDBv2.Model.{THROUGHPUT_ERROR_CODE}: {PROVISIONED_INDEX_MESSAGE}
 ---> Amazon.Runtime.Internal.HttpErrorResponseException: Exception of type 'HttpErrorResponseException'
   --- End of inner exception stack trace ---
   at Shop.Cart.GetItem(String id)""",
        "unknown - - -",
    ),
    "ruby in an error tracker": (
        f"Aws::DynamoDB::Errors::{THROUGHPUT_ERROR_CODE} in jobs#update\n{PROVISIONED_INDEX_MESSAGE}",
        "unknown - - -",
    ),
    "php": (
        'Error executing "PutItem" on "https://dynamodb.eu-west-1.amazonaws.com"; AWS HTTP error: Client '
        "error: `POST https://dynamodb.eu-west-1.amazonaws.com` resulted in a `400 Bad Request` response:\n"
        f"{HOT_KEY_ERROR[:120]} (truncated...)\n"
        f" {THROUGHPUT_ERROR_CODE} (client): {PROVISIONED_MESSAGE} - {HOT_KEY_ERROR}",
        "key_range write orders -",
    ),
    "rust": (
        "ServiceError(ServiceError { source: ThrottlingException(ThrottlingException { "
        f'message: Some("{ON_DEMAND_MAX_MESSAGE}"), '
        "throttling_reasons: Some([ThrottlingReason { "
        'reason: Some("TableWriteMaxOnDemandThroughputExceeded"), '
        f'resource: Some("{build_arn("votes")}") }}]), '
        'meta: ErrorMetadata { code: Some("ThrottlingException"), '
        f'message: Some("{ON_DEMAND_MAX_MESSAGE}") }} }}) }})',
        "on_demand_max write votes -",
    ),
    "rust's chain of causes": (
        f"Error: service error\n\nCaused by:\n    0: {THROUGHPUT_ERROR_CODE}: {PROVISIONED_MESSAGE}\n"
        f"    1: {THROUGHPUT_ERROR_CODE}: {PROVISIONED_MESSAGE}",
        "unknown - - -",
    ),
    "step functions": (
        json.dumps({"error": f"DynamoDB.{THROUGHPUT_ERROR_CODE}", "cause": None}),
        "unknown - - -",
    ),
    "an application's fields": (
        json.dumps(
            {
                "error": THROUGHPUT_ERROR_CODE,
                "message": PROVISIONED_MESSAGE,
                "tableName": "users",
                "operation": "Query",
            }
        ),
        "unknown read users -",
    ),
    "a graphql query that writes": (
        json.dumps({"operation": "query", "error": ON_DEMAND_MESSAGE}),
        "unknown - - -",
    ),
    "a reason that AWS adds later": (
        json.dumps(build_error_body(("TableWriteFutureLimitExceeded", "orders"))),
        "unknown write orders -",
    ),
    "a reason in a sentence": (
        f"Throttled for TableReadAccountLimitExceeded on {build_arn('users')}.".replace(
            "111122223333", "<account>"
        ),
        "account read users -",
    ),
    "transaction without messages": (
        format_boto_error(
            "TransactionCanceledException",
            "TransactWriteItems",
            "Transaction cancelled, please refer cancellation reasons for specific reasons "
            "[ProvisionedThroughputExceeded, None]",
        ),
        "unknown write - -",
    ),
    "transaction with two throttled items": (
        json.dumps(
            {"CancellationReasons": [{"Code": "ThrottlingError", "Message": ON_DEMAND_MESSAGE}] * 2}, indent=2
        ),
        "unknown - - -",
    ),
    "unprocessed items": (
        "saved {'UnprocessedItems': {'Events': [{'PutRequest': {'Item': {'tags': [{'S': 'a'}]}}}]}}",
        "unknown write Events -",
    ),
    "unprocessed keys": ("{ UnprocessedKeys: { users: { Keys: [Array] } } }", "unknown read users -"),
    "decrease": (
        format_boto_error("LimitExceededException", "UpdateTable", DECREASE_QUOTA_MESSAGE),
        "decrease_quota - - -",
    ),
    "decrease by auto scaling": (
        json.dumps(
            {
                "ResourceId": "table/orders/index/by-status",
                "StatusMessage": f"Failed to set write capacity units to 5. Reason: {DECREASE_QUOTA_MESSAGE}",
            },
            indent=4,
        ),
        "decrease_quota write orders by-status",
    ),
    "terraform": (
        "╷\n│ \x1b[31mError:\x1b[0m reading DynamoDB Table (locks) Continuous Backups: operation error\n"
        "│ DynamoDB: DescribeContinuousBackups, api error ThrottlingException: Rate\n│ exceeded\n│\n"
        "│   with aws_dynamodb_table.locks,\n╵",
        "control_plane - locks -",
    ),
    "cdk": (
        "1:30:00 PM | CREATE_FAILED | AWS::DynamoDB::Table | Orders1F2E Resource handler returned message: "
        '"Rate exceeded (Service: DynamoDb, Status Code: 400)" (HandlerErrorCode: Throttling)',
        "control_plane - - -",
    ),
    "cloudtrail": (
        json.dumps(build_cloudtrail_record("CreateTable", "rules"), indent=2),
        "control_plane - rules -",
    ),
    "control plane by its operation": (
        format_boto_error("ThrottlingException", "DescribeTimeToLive", "Rate exceeded"),
        "control_plane - - -",
    ),
    "a table's throttle through dax": (
        f"software.amazon.dax.exceptions.DaxServiceException: [4.37.38.39.40] {THROUGHPUT_ERROR_CODE}",
        "unknown - - -",
    ),
    "an on-demand table's throttle through dax": (
        "amazondax.DaxError.DaxServiceError: "
        + format_boto_error("ThrottlingException", "GetItem", ON_DEMAND_MESSAGE),
        "unknown read - -",
    ),
    "pynamodb's batch": (
        "pynamodb.exceptions.PutError: Failed to batch write items: max_retry_attempts exceeded",
        "unknown write - -",
    ),
    "pynamodb's name for the operation": (
        f"Failed to query items: {PROVISIONED_MESSAGE}",
        "unknown read - -",
    ),
    "electrodb": (
        f"""ElectroError: Error thrown by DynamoDB client: "{ON_DEMAND_MESSAGE}" - For more detail on this \
error reference: https://electrodb.dev/en/reference/errors/#aws-error
    at Entity.go (/app/node_modules/electrodb/src/entity.js:481:20)
    at async addTask (/app/tasks.js:31:5) {{
  cause: ThrottlingException: {ON_DEMAND_MESSAGE}
      at throwDefaultError (/app/node_modules/@smithy/smithy-client/dist-cjs/index.js:388:20),
  code: 4001
}}""",
        "unknown - - -",
    ),
    "dynamoose's frames": (
        f"{THROUGHPUT_ERROR_CODE}\n"
        "    at async main (/app/node_modules/dynamoose/dist/aws/ddb/internal.js:6:20)\n"
        "    at async saveCat (/app/cats.js:8:3)",
        "unknown - - -",
    ),
    "the enhanced client's frames": (
        f"{THROUGHPUT_ERROR_CODE}\n"
        "\tat software.amazon.awssdk.enhanced.dynamodb.internal.client.DefaultDynamoDbTable"
        ".putItem(DefaultDynamoDbTable.java:201)\n\tat shop.Carts.save(Carts.java:19)",
        "unknown write - -",
    ),
    "delta lake's frames": (
        f"{THROUGHPUT_ERROR_CODE}\n"
        "at io.delta.storage.S3DynamoDBLogStore.putExternalEntry(S3DynamoDBLogStore.java:140)",
        "unknown - - -",
    ),
    "delta-rs": ("Error: commit failed: Provisioned table throughput exceeded", "unknown - - -"),
    "the kinesis client library's leases": (
        "software.amazon.kinesis.leases.exceptions.ProvisionedThroughputException: lease not renewed",
        "unknown - - -",
    ),
    "akka's journal": ("WARN DynamoDBJournal - at=unprocessed-writes unprocessed=3", "unknown write - -"),
    "a count of unprocessed items": ("WARN BatchWriteItem left 12 unprocessed items", "unknown write - -"),
    "a count of unprocessed keys": ("WARN DynamoDB read again, unprocessedKeys=40", "unknown read - -"),
    "a field of lambda's context": (
        json.dumps({"logStreamName": "a", "message": f"DynamoDB failed: {THROUGHPUT_ERROR_CODE}"}),
        "unknown - - -",
    ),
    "the generic message on a data call": (
        format_boto_error(
            "ThrottlingException", "PutItem", "Rate of requests exceeds the allowed throughput."
        ),
        "unknown write - -",
    ),
}

UNRELATED_SAMPLES = {
    "kinesis": format_boto_error(
        THROUGHPUT_ERROR_CODE,
        "PutRecord",
        "Rate exceeded for shard shardId-000000000001 in stream dynamodb-cdc",
    ),
    "textract": format_boto_error(THROUGHPUT_ERROR_CODE, "AnalyzeDocument", "Provisioned rate exceeded"),
    "rekognition": f"{THROUGHPUT_ERROR_CODE}: Provisioned Rate exceeded.\n"
    "    at f (/app/node_modules/@aws-sdk/client-rekognition/i.js)",
    "ec2": "operation error EC2: DescribeInstances, api error RequestLimitExceeded: Request limit exceeded.",
    "lambda": "TooManyRequestsException: Rate Exceeded. while invoking dynamodb-writer",
    "api gateway": '{"message": "Rate exceeded"}',
    "bedrock": format_boto_error(
        "ThrottlingException", "InvokeModel", "Too many requests, please wait before trying again."
    ),
    "glue": format_boto_error("ThrottlingException", "UpdateTable", "Rate exceeded"),
    "timestream": "operation error Timestream Query: Query, api error ThrottlingException: Rate exceeded",
    "streams": "operation error DynamoDB Streams: GetRecords, api error ThrottlingException: Rate exceeded",
    "streams in .net": "Amazon.DynamoDBv2.AmazonDynamoDBStreamsException: Rate exceeded",
    "streams in cloudtrail": json.dumps(build_cloudtrail_record("DescribeStream", "orders")),
    "glue in cloudtrail": json.dumps(build_cloudtrail_record("UpdateTable", "orders", source="glue")),
    "auto scaling": "Error: creating Application AutoScaling Target (dynamodb:table:ReadCapacityUnits): "
    "ThrottlingException: Rate exceeded",
    "kms behind dynamodb": "DynamoDB save failed: You have exceeded the rate at which you may call KMS. "
    "(Service: AWSKMS; Status Code: 400; Error Code: ThrottlingException)",
    "cloudwatch about dynamodb": 'level=error namespace=AWS/DynamoDB err="Throttling: Rate exceeded"',
    "ses": "Error sending the DynamoDB report: Maximum sending rate exceeded.",
    "cloudwatch logs": "ERROR dynamodb-export: ThrottlingException: Rate exceeded for logStreamName a",
    "s3 tables": format_boto_error("TooManyRequestsException", "ListTables", "Rate exceeded"),
    "a bare code": THROUGHPUT_ERROR_CODE,
    "an index quota": format_boto_error(
        "LimitExceededException",
        "UpdateTable",
        "Subscriber limit exceeded: Only 1 online index can be created or deleted simultaneously per table",
    ),
    "an update that changes nothing": format_boto_error(
        "ValidationException",
        "UpdateTable",
        "The provisioned throughput for the table will not change. The requested value is the same.",
    ),
    "kinesis's control plane": format_boto_error(
        "LimitExceededException", "DescribeLimits", "Rate exceeded for account 1"
    ),
    "a cooldown": format_boto_error(
        "ThrottlingException",
        "UpdateTable",
        "Deletion protection setting for DynamoDB table a modified within the previous 15000 milliseconds.",
    ),
    "python source": "try:\n    save()\n"
    f"except dynamodb.meta.client.exceptions.{THROUGHPUT_ERROR_CODE}:\n    retry()",
    "java source": f"import software.amazon.awssdk.services.dynamodb.model.{THROUGHPUT_ERROR_CODE};",
    "a comparison": 'if reason == "TableWriteKeyRangeThroughputExceeded":',
    "source in another error's traceback": 'Traceback (most recent call last):\n  File "a.py", line 3, in f\n'
    f"    retry(dynamodb.exceptions.{THROUGHPUT_ERROR_CODE})\nAttributeError: no exceptions",
    "a retry rule": json.dumps({"Retry": [{"ErrorEquals": [f"DynamoDB.{THROUGHPUT_ERROR_CODE}"]}]}),
    "a counter at zero": f'dynamodb_errors_total{{code="{THROUGHPUT_ERROR_CODE}"}} 0',
    "metric names": "AWS/DynamoDB ThrottledRequests WriteKeyRangeThroughputThrottleEvents ReadThrottleEvents",
    "a failed condition": "Transaction cancelled, please refer cancellation reasons for specific reasons "
    "[ConditionalCheckFailed, None]",
    "a finished batch": "{'UnprocessedItems': {}, 'ConsumedCapacity': [{'TableName': 'orders'}]}",
    "dax's management": "software.amazon.awssdk.services.dax.model.DaxException: Rate exceeded "
    "(Service: AmazonDax; Status Code: 400; Error Code: ThrottlingException)",
    "no unprocessed items": "INFO DynamoDB BatchWriteItem left 0 unprocessed items, unprocessedKeys=0",
    "another queue's unprocessed items": "WARN the mailer has 12 unprocessed items",
    "another service's retry quota": "operation error S3: GetObject, failed to get rate limit token, "
    "retry quota exceeded, 4 available, 5 requested",
    "go's exhausted retry quota": "operation error DynamoDB: GetItem, failed to get rate limit token, "
    "retry quota exceeded, 4 available, 5 requested",
}

"""Detects the SDK that printed an error, and lists how to make each one log the throttling reason."""

from msgspec import Struct


class Sdk(Struct, frozen=True):
    id: str
    name: str
    markers: tuple[str, ...]  # Substrings of the case-folded text; any one identifies the SDK.
    instructions: str
    code: tuple[str, ...] = ()


_JAVASCRIPT_SNIPPET = (
    "const reasons = error.ThrottlingReasons ?? error.throttlingReasons;",
    "console.error(error.message, JSON.stringify(reasons));",
)

# The first match wins. The API spells the field `throttlingReasons` on ThrottlingException and
# `ThrottlingReasons` on the other two exceptions, and some SDKs keep that spelling.
SDKS = (
    Sdk(
        "pynamodb",
        "PynamoDB",
        ("pynamodb", "on table ("),
        "PynamoDB drops the reason when it wraps the error, so log it from the botocore client:",
        (
            "def log_reasons(parsed, **_):",
            '    if reasons := parsed.get("ThrottlingReasons") or parsed.get("throttlingReasons"):',
            '        logger.warning("throttled: %s", reasons)',
            "",
            "client = MyModel._get_connection().connection.client",
            'client.meta.events.register("after-call.dynamodb", log_reasons)',
        ),
    ),
    Sdk(
        "python",
        "boto3 or the AWS CLI",
        ("botocore", "when calling the", "responsemetadata'", 'responsemetadata"'),
        "With the CLI, add --debug and read the response body. With boto3, it is in the response:",
        (
            "except ClientError as error:",
            "    response = error.response",
            '    reasons = response.get("ThrottlingReasons") or response.get("throttlingReasons")',
            '    logger.error("%s %s", error, reasons)',
        ),
    ),
    Sdk(
        "electrodb",
        "ElectroDB",
        ("electrodb", "electroerror", "thrown by dynamodb client"),
        "ElectroDB wraps the SDK's error, and keeps it as the cause:",
        (
            "const reasons = error.cause?.ThrottlingReasons ?? error.cause?.throttlingReasons;",
            "console.error(error.message, JSON.stringify(reasons));",
        ),
    ),
    Sdk(
        "javascript_v2",
        "the SDK for JavaScript v2",
        ("node_modules/aws-sdk/", "see error."),
        "It hides the reason from console.log, so ask for it by name:",
        _JAVASCRIPT_SNIPPET,
    ),
    Sdk(
        "javascript",
        "the SDK for JavaScript",
        ("@aws-sdk", "@smithy", "$metadata", "$fault", "dynamoose", "node_modules"),
        "console.log shortens nested objects to [Object], so log it as JSON:",
        _JAVASCRIPT_SNIPPET,
    ),
    Sdk(
        "kotlin",
        "the SDK for Kotlin",
        ("aws.sdk.kotlin",),
        "Each of the three throttling exceptions has it:",
        ('logger.error("${e.message} ${e.throttlingReasons}")',),
    ),
    Sdk(
        "java_v1",
        "the SDK for Java 1.x",
        ("com.amazonaws.services", "service: amazondynamodbv2"),
        "It predates the reason. Move to 2.x and log e.throttlingReasons(), or rely on diagnose.",
    ),
    Sdk(
        "java",
        "the SDK for Java",
        ("software.amazon.awssdk", "(service: dynamodb,"),
        "Each of the three throttling exceptions has it:",
        ('log.error("{} {}", e.getMessage(), e.throttlingReasons());',),
    ),
    Sdk(
        "go",
        "the SDK for Go",
        ("operation error dynamodb",),
        "Do this for each of the three throttling error types:",
        (
            "var throttled *types.ThrottlingException",
            "if errors.As(err, &throttled) {",
            "    reasons, _ := json.Marshal(throttled.ThrottlingReasons)",
            '    log.Printf("%v %s", err, reasons)',
            "}",
        ),
    ),
    Sdk(
        "go_v1",
        "the SDK for Go v1",
        ("status code: 400, request id:",),
        "It predates the reason. Move to v2 and log ThrottlingReasons, or rely on diagnose.",
    ),
    Sdk(
        "dotnet",
        "the SDK for .NET",
        ("amazon.dynamodbv2", "amazon.runtime"),
        "Each of the three throttling exceptions has it:",
        ('logger.LogError(e, "{Reasons}", JsonSerializer.Serialize(e.ThrottlingReasons));',),
    ),
    Sdk(
        "ruby",
        "the SDK for Ruby",
        ("aws::dynamodb::errors",),
        "Each of the three throttling errors has it:",
        ('logger.error("#{e.message} #{e.throttling_reasons&.map(&:to_h)}")',),
    ),
    Sdk(
        "php",
        "the SDK for PHP",
        ("aws\\dynamodb", "error executing"),
        "It is in the response body:",
        ("error_log((string) $e->getResponse()->getBody());",),
    ),
    Sdk(
        "rust",
        "the SDK for Rust",
        ("serviceerror {", "errormetadata", "aws_sdk_dynamodb", "(service(provisioned"),
        "With aws-sdk-dynamodb, the Debug form of the error has it:",
        ('tracing::error!("{error:?}");',),
    ),
)

ANY_SDK = Sdk(
    "any",
    "any SDK",
    (),
    "Log the exception's ThrottlingReasons list, which is spelled throttlingReasons on ThrottlingException.",
)


def detect_sdk(lowercase_text: str) -> str | None:
    return next((sdk.id for sdk in SDKS for marker in sdk.markers if marker in lowercase_text), None)

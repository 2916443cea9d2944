"""Extracts an error's table, index, Region and account. Names match only the characters that AWS allows."""

import re
from collections.abc import Iterable

from msgspec import Struct

from throttle_doctor.explain.customer_data import CustomerDataFilter
from throttle_doctor.model.limits import TABLE_NAME_PATTERN

_NAME = rf"({TABLE_NAME_PATTERN}+)(?![a-z\d_.?-])"
_REGION = r"[a-z]{2,4}(?:-[a-z]{2,12}){1,2}-\d\d?"
# Users often mask the account id, and sometimes the Region, before pasting a log.
TABLE_ARN_PREFIX = re.compile(
    r"arn:(?P<partition>aws[a-z-]{0,12}):dynamodb:"
    rf"(?:(?P<region>{_REGION})|[^:\s]{{0,30}}):(?:(?P<account>\d{{12}})|[^:\s]{{0,30}}):table/"
)
_RESOURCE_PATH = re.compile(rf"{_NAME}(?:/index/{_NAME}|(/stream))?")
_TABLE_FIELD = re.compile(
    rf"""table(?:
        (?:(?<=dynamodb[ ]table)|(?<=on[ ]table))[ ]?\(                     # Terraform, PynamoDB
        | [_ .]?name["']{{0,2}}[ ]?(?:=>|[:=])[ ]?(?:some\()?["']{{0,2}}     # a request, CloudTrail
        | ["']{{1,2}}[ ]?:[ ]?["']{{1,2}} | =["']? | [ ]['"`] | :[ ]'        # a log field
    ){_NAME}(?![:(/\[])""",
    re.VERBOSE,
)
# dynamodb.table and ddbTableName refer to a DynamoDB table. timetableName and booking.table do not.
_TABLE_FIELD_PREFIX = re.compile(
    r"(?<![\w.-])(?:(?:aws|dynamo(?:db)?|ddb|db|params|request(?:parameters)?|error|context|extra)[._-]?)*$"
)
_SCALABLE_TARGET = re.compile(r"resourceid\W{2,8}table/")
_ENDPOINT = re.compile(rf"dynamodb\.({_REGION})\.(?:amazonaws|api)")
_REGION_FIELD = re.compile(rf"region[\"'\s]{{0,3}}[:=][\"'\s]{{0,3}}({_REGION})")
_CLOUDTRAIL_ACCOUNT = re.compile(r"recipientaccountid\W{2,8}(\d{12})\b")
_PARTITION = re.compile(r"arn:(aws[a-z-]{0,12}):")
_DAX_ENDPOINT = re.compile(
    rf"(?<![\w.-])([a-z][a-z\d-]{{0,19}})\.[a-z\d]+\.(?:dax-clusters\.({_REGION})|clustercfg\.dax)\."
)
_PLACEHOLDER_NAMES = {"null", "none", "nil", "undefined", "unknown", "..."}


class ResourceLocation(Struct, frozen=True):
    table: str | None = None
    index: str | None = None
    region: str | None = None
    account: str | None = None
    partition: str | None = None  # Set only if `account` is.
    cluster: str | None = None  # The DAX cluster's name.


def parse_location(text: str, lowercase_text: str, prefix: re.Match[str]) -> ResourceLocation:
    """Parse the table or index after `prefix`, which matched the start of an ARN or auto scaling resource id.

    A stream ARN gives an empty location.
    """
    path = _RESOURCE_PATH.match(lowercase_text, prefix.end())
    if not path or path[3]:
        return ResourceLocation()
    groups = prefix.groupdict()
    return ResourceLocation(
        table=extract_name(text, path, 1),
        index=extract_name(text, path, 2),
        region=groups.get("region"),
        account=groups.get("account"),
        partition=groups["partition"] if groups.get("account") else None,
    )


def find_location(text: str, lowercase_text: str, data_filter: CustomerDataFilter) -> ResourceLocation:
    """Return the location named anywhere in the error. A field with conflicting values is None."""

    def find_matches(keyword: str, pattern: re.Pattern[str]) -> Iterable[re.Match[str]]:
        # A substring test is much faster than the pattern.
        return (
            data_filter.filter_matches(pattern.finditer(lowercase_text)) if keyword in lowercase_text else ()
        )

    target_locations = {
        parse_location(text, lowercase_text, match) for match in find_matches("resourceid", _SCALABLE_TARGET)
    }
    arn_locations = {
        parse_location(text, lowercase_text, match) for match in find_matches("arn:", TABLE_ARN_PREFIX)
    }
    fields = [
        match for match in find_matches("table", _TABLE_FIELD) if _is_table_field(lowercase_text, match)
    ]
    tables = {extract_name(text, match, 1) for match in fields}
    tables |= {location.table for location in target_locations | arn_locations}
    regions = {
        match[1] for match in (*find_matches("dynamodb.", _ENDPOINT), *find_matches("region", _REGION_FIELD))
    }
    recipient_accounts = {match[1] for match in find_matches("recipient", _CLOUDTRAIL_ACCOUNT)}
    account = _get_unique_value({location.account for location in arn_locations} | recipient_accounts)
    arn_region = _get_unique_value({location.region for location in arn_locations})
    return ResourceLocation(
        table=_get_unique_value(tables),
        index=_get_unique_value({location.index for location in target_locations}),
        region=arn_region or _get_unique_value(regions),
        account=account,
        partition=_find_partition(lowercase_text) if account else None,
    )


def find_dax_cluster(lowercase_text: str, data_filter: CustomerDataFilter) -> ResourceLocation:
    endpoint = next(data_filter.filter_matches(_DAX_ENDPOINT.finditer(lowercase_text)), None)
    return ResourceLocation(cluster=endpoint[1], region=endpoint[2]) if endpoint else ResourceLocation()


def extract_name(text: str, match: re.Match[str], group: int) -> str | None:
    """Return `group` of `match` in the case that `text` has, or None for a placeholder or truncated name."""
    if not match[group] or match[group] in _PLACEHOLDER_NAMES or match[group].endswith("..."):
        return None
    return text[match.start(group) : match.end(group)].removesuffix(".")  # The period ends a sentence.


def _is_table_field(lowercase_text: str, field: re.Match[str]) -> bool:
    return bool(_TABLE_FIELD_PREFIX.search(lowercase_text, max(field.start() - 40, 0), field.start()))


def _find_partition(lowercase_text: str) -> str:
    match = _PARTITION.search(lowercase_text)
    return match[1] if match else "aws"


def _get_unique_value(values: set[str | None]) -> str | None:
    non_null_values = values - {None}
    return non_null_values.pop() if len(non_null_values) == 1 else None

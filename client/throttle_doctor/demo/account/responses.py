"""Error and pagination responses shared by the mock services."""

from collections.abc import Sequence
from typing import Any

from botocore.exceptions import ClientError

type Json = dict[str, Any]


def build_client_error(code: str, operation: str, status: int = 400) -> ClientError:
    response: Any = {"Error": {"Code": code}, "ResponseMetadata": {"HTTPStatusCode": status}}
    return ClientError(response, operation)


def build_page(response_key: str, records: Sequence[Json], params: Json, page_size: int) -> Json:
    offset = int(params.get("NextToken", 0))
    response: Json = {response_key: list(records[offset : offset + page_size])}
    if offset + page_size < len(records):
        response["NextToken"] = str(offset + page_size)
    return response

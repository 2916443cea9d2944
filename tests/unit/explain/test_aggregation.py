import json
import textwrap
import tracemalloc
from collections import Counter
from datetime import UTC, datetime
from itertools import repeat

import botocore.session
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.error_samples import (
    DAX_ERROR,
    HOT_KEY_ERROR,
    JAVA_ERROR,
    NODE_ERROR_DUMP,
    PROVISIONED_MESSAGE,
    THROTTLE_SAMPLES,
    THROUGHPUT_ERROR_CODE,
    UNRELATED_SAMPLES,
    build_arn,
    build_cloudtrail_record,
    build_error_body,
    format_boto_error,
)
from throttle_doctor.errors import BadInput
from throttle_doctor.explain import aggregation
from throttle_doctor.explain.aggregation import count_errors
from throttle_doctor.explain.classification import UnrelatedError
from throttle_doctor.explain.operations import CONTROL_OPERATIONS, DATA_OPERATIONS
from throttle_doctor.model.limits import REASON_SUFFIX

parametrize_throttles = pytest.mark.parametrize(
    ("text", "expected_key"), THROTTLE_SAMPLES.values(), ids=THROTTLE_SAMPLES
)
INFO_LINE = "2026-10-09T13:29:59Z INFO GetItem on table (unrelated) took 4 ms\n"


def count_by_key(*chunks):
    counts = {}
    for group in count_errors(chunks).throttles:
        key = " ".join(part or "-" for part in (group.limit, group.direction, group.table, group.index))
        counts[key] = counts.get(key, 0) + group.count
    return counts


@parametrize_throttles
def test_count_errors_counts_each_sample_once_with_expected_key(text, expected_key):
    assert count_by_key(text) == {expected_key: 1}


@parametrize_throttles
def test_count_errors_counts_repeated_errors(text, expected_key):
    assert count_by_key(f"{text}\n" * 3) == {expected_key: 3}


@parametrize_throttles
def test_count_errors_ignores_adjacent_lines(text, expected_key):
    assert count_by_key(f"{INFO_LINE}{text}\n{INFO_LINE}" * 2) == {expected_key: 2}


@parametrize_throttles
@pytest.mark.parametrize("prefix", ["    ", "web-1  | ", "> "])
def test_count_errors_ignores_line_prefix(text, expected_key, prefix):
    assert count_by_key(textwrap.indent(f"{text}\n" * 2, prefix)) == {expected_key: 2}


@pytest.mark.parametrize("text", UNRELATED_SAMPLES.values(), ids=UNRELATED_SAMPLES)
def test_count_errors_excludes_unrelated_errors(text):
    assert count_by_key(text) == {}
    assert count_by_key(f"{INFO_LINE}{text}\n{INFO_LINE}") == {}


@pytest.mark.parametrize("text", UNRELATED_SAMPLES.values(), ids=UNRELATED_SAMPLES)
def test_count_errors_ignores_unrelated_error_between_throttles(text):
    throttle = format_boto_error(THROUGHPUT_ERROR_CODE, "Query", PROVISIONED_MESSAGE)
    assert count_by_key(f"{throttle}\n{text}\n{throttle}") == {"unknown read - -": 2}


def test_count_errors_separates_mixed_formats_in_one_log():
    texts = [text for text, _ in THROTTLE_SAMPLES.values()]
    assert count_by_key("\n".join(texts)) == Counter(key for _, key in THROTTLE_SAMPLES.values())


@pytest.mark.parametrize(("limit", "suffix"), REASON_SUFFIX.items())
@pytest.mark.parametrize("direction", ["Read", "Write"])
@pytest.mark.parametrize(("kind", "path"), [("Table", "orders"), ("Index", "orders/index/by-day")])
def test_count_errors_recognizes_all_sixteen_reasons(limit, suffix, direction, kind, path):
    index = "by-day" if kind == "Index" else "-"
    text = json.dumps(build_error_body((kind + direction + suffix, path)))
    assert count_by_key(text) == {f"{limit} {direction.lower()} orders {index}": 1}


@pytest.mark.parametrize("resource_first", [False, True])
def test_count_errors_pairs_each_reason_with_its_resource(resource_first):
    error = build_error_body(
        ("TableWriteKeyRangeThroughputExceeded", "orders"),
        ("IndexWriteProvisionedThroughputExceeded", "carts/index/by-day"),
    )
    if resource_first:
        error["ThrottlingReasons"] = [dict(reversed(reason.items())) for reason in error["ThrottlingReasons"]]
    text = json.dumps(error)
    assert count_by_key(text) == {"key_range write orders -": 1, "provisioned write carts by-day": 1}
    assert count_errors([text]).errors == 1


def test_count_errors_reads_resource_on_line_after_reason():
    reason = "2026-10-09T13:30:00Z ERROR Reason: TableWriteKeyRangeThroughputExceeded\n"
    resource = "2026-10-09T13:30:00Z ERROR Resource: arn:aws:dynamodb:eu-west-1:111122223333:table/orders\n"
    assert count_by_key(2 * (reason + resource)) == {"key_range write orders -": 2}
    assert count_by_key(reason + INFO_LINE + resource) == {"key_range write - -": 1}


def test_count_errors_omits_table_if_error_names_two():
    assert count_by_key(f"{PROVISIONED_MESSAGE} TableName: orders, TableName: carts") == {"unknown - - -": 1}


def test_count_errors_ignores_stream_arn():
    assert count_by_key(f"{PROVISIONED_MESSAGE} from {build_arn('orders/stream/2026-01-01')}") == {
        "unknown - - -": 1
    }


def test_count_errors_isolates_cloudtrail_records():
    records = [
        build_cloudtrail_record("DescribeTable", "first"),
        build_cloudtrail_record("DeleteTable", "healthy", code=None, message=None),
        build_cloudtrail_record("UpdateTable", "catalog", source="glue"),
        build_cloudtrail_record("CreateTable", "second"),
    ]
    assert count_by_key(json.dumps({"Records": records})) == {
        "control_plane - first -": 1,
        "control_plane - second -": 1,
    }


@pytest.mark.parametrize("width", [60, 72, 80, 100, 120, 132, 160])
@pytest.mark.parametrize("name", ["boto3", "pynamodb", "node", "json in json in json", "go v2", "decrease"])
def test_count_errors_handles_terminal_line_wrapping(name, width):
    text, expected_key = THROTTLE_SAMPLES[name]
    lines = text.splitlines() * 2
    hard_wrapped = [line[start : start + width] for line in lines for start in range(0, len(line), width)]
    word_wrapped = [textwrap.fill(line, width) for line in lines]
    assert count_by_key("\n".join(hard_wrapped)) == count_by_key("\n".join(word_wrapped)) == {expected_key: 2}


@given(st.integers(1_000, 150_000))
def test_count_errors_is_independent_of_chunk_size(size):
    text = (INFO_LINE * 300 + NODE_ERROR_DUMP + "\n") * 12
    chunks = [text[start : start + size] for start in range(0, len(text), size)]
    assert count_by_key(*chunks) == {"provisioned write Carts by-user": 12}


@pytest.mark.parametrize(
    ("error", "expected_key"),
    [
        (HOT_KEY_ERROR + ",", "key_range write orders -"),
        (JAVA_ERROR + " ", "unknown - - -"),
        (format_boto_error(THROUGHPUT_ERROR_CODE, "Scan", PROVISIONED_MESSAGE) + " ", "unknown read - -"),
    ],
    ids=["json", "java", "boto3"],
)
def test_count_errors_splits_single_line_log(error, expected_key):
    assert count_by_key(*repeat(error * 100, 10)) == {expected_key: 1_000}


@pytest.mark.parametrize("filler", ["x" * 100, INFO_LINE], ids=["one line", "many lines"])
def test_count_errors_uses_bounded_memory(filler):
    tracemalloc.start()
    try:
        counts = count_by_key(*repeat(filler * 2_000, 100), "\n", HOT_KEY_ERROR)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert counts == {"key_range write orders -": 1}
    assert peak < 3_000_000


def test_count_errors_rejects_more_than_max_groups(monkeypatch):
    monkeypatch.setattr(aggregation, "MAX_GROUPS", 3)
    lines = [HOT_KEY_ERROR.replace("orders", f"orders-{number}") + "\n" for number in range(4)]
    assert len(count_by_key(*lines[:3])) == 3
    with pytest.raises(BadInput, match="more than 3 different"):
        count_errors(lines)


def test_count_errors_groups_by_region():
    counts = count_errors([f"{HOT_KEY_ERROR}\n{HOT_KEY_ERROR.replace('eu-west-1', 'us-gov-east-1')}"])
    assert [group.region for group in counts.throttles] == ["eu-west-1", "us-gov-east-1"]


def test_count_errors_groups_by_account():
    counts = count_errors([f"{HOT_KEY_ERROR}\n{HOT_KEY_ERROR.replace('111122223333', '444455556666')}"])
    assert [group.account for group in counts.throttles] == ["111122223333", "444455556666"]


def test_count_errors_sums_logs_without_merging_entries():
    reason = f"reason=TableReadProvisionedThroughputExceeded resource={build_arn('users')}"
    counts = count_errors(
        [format_boto_error(THROUGHPUT_ERROR_CODE, "GetItem", PROVISIONED_MESSAGE)], [reason], [reason]
    )
    assert [(group.table, group.count) for group in counts.throttles] == [("users", 2), (None, 1)]


@pytest.mark.parametrize(
    ("text", "cluster", "region"),
    [
        (DAX_ERROR, "orders-cache", "us-east-1"),
        (
            "amazondax.DaxError.DaxServiceError: "
            + format_boto_error("ThrottlingException", "GetItem", "Busy"),
            None,
            None,
        ),
    ],
)
def test_count_errors_reports_dax_throttling_as_related(text, cluster, region):
    counts = count_errors([text])
    (group,) = counts.related
    assert (group.limit, group.direction, group.cluster, group.region) == ("dax", "read", cluster, region)
    assert (counts.throttles, counts.errors) == ((), 0)


@pytest.mark.parametrize("start", ["load: operation error DynamoDB", "DynamoDB"])
def test_count_errors_reports_exhausted_retry_quota_as_related(start):
    counts = count_errors(
        [f"{start}: Query, failed to get rate limit token, retry quota exceeded, 1 available"]
    )
    assert [(group.limit, group.operations) for group in counts.related] == [("retry_quota", ("Query",))]
    assert counts.throttles == ()


def test_count_errors_parses_next_decrease_timestamp():
    (group,) = count_errors([THROTTLE_SAMPLES["decrease"][0]]).throttles
    assert group.next_decrease_at == datetime(2026, 10, 9, 14, 21, 34, tzinfo=UTC)


def test_count_errors_counts_unrelated_errors_by_category():
    increase = format_boto_error(
        "LimitExceededException",
        "UpdateTable",
        "The requested ReadCapacityUnits, 50000, is above the per table maximum for the account.",
    )
    counts = count_errors(
        ["\n".join([UNRELATED_SAMPLES["textract"], UNRELATED_SAMPLES["api gateway"], increase])]
    )
    assert counts.look_alikes == dict.fromkeys(UnrelatedError, 1)


@given(
    st.lists(
        st.sampled_from([*HOT_KEY_ERROR.split('"'), *NODE_ERROR_DUMP.split(" "), *'\n\\"\x1b\0İ{}'])
    ).map("".join)
)
def test_count_errors_returns_printable_names_for_arbitrary_text(text):
    for group in count_errors([text]).throttles:
        assert all(name.isascii() and name.isprintable() for name in (group.table or "", group.index or ""))


def test_operation_names_exist_in_dynamodb_service_model():
    model = botocore.session.get_session().get_service_model("dynamodb")
    assert {*DATA_OPERATIONS, *CONTROL_OPERATIONS} <= set(model.operation_names)

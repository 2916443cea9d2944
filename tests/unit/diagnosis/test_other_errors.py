"""A table without throttles reports the errors that callers may mistake for throttling."""

from tests.support.diagnosis_cases import make_series, make_series_case
from throttle_doctor.aws import series
from throttle_doctor.report.coverage import format_no_throttles


def describe_errors(metric, script, operation=None):
    evidence = make_series_case(10, 0).build_evidence()
    [query] = (
        query
        for query in series.build_error_queries(evidence.table)
        if (query.metric, dict(query.dimensions).get("Operation")) == (metric, operation)
    )
    text = format_no_throttles(series.attach_series(evidence, {query: make_series(script)}))
    return text.partition(" UTC.")[2].strip()


def test_format_no_throttles_reports_system_errors_by_operation():
    text = describe_errors("SystemErrors", {-9: 25, -5: 0}, "PutItem")
    assert text.startswith("PutItem had 100 SystemErrors (HTTP 500), which capacity will not fix")


def test_format_no_throttles_reports_transaction_conflicts():
    text = describe_errors("TransactionConflict", {-9: 7, -7: 0})
    assert text.startswith("It had 14 transaction conflicts, which capacity will not fix")


def test_format_no_throttles_omits_errors_before_period():
    assert describe_errors("SystemErrors", {-80: 25, -70: 0}, "PutItem") == ""

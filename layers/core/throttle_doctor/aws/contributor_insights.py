"""Reads Contributor Insights reports on the keys of a table or index."""

from concurrent.futures import ThreadPoolExecutor

from throttle_doctor.aws.clients import Clients
from throttle_doctor.model.evidence import KeyCounts, KeyReport
from throttle_doctor.model.time_series import to_datetime, to_minute

MAX_CONTRIBUTORS = 25  # DynamoDB's rules reject a higher count
MAX_REPORT_MINUTES = 180  # the latest minutes suffice to distinguish a hot key from a rolling hot partition


def fetch_key_report(
    clients: Clients, table_name: str, index: str | None, minutes: range, show_keys: bool
) -> KeyReport:
    if index:
        description = clients.dynamodb.describe_contributor_insights(TableName=table_name, IndexName=index)
    else:
        description = clients.dynamodb.describe_contributor_insights(TableName=table_name)
    status = description.get("ContributorInsightsStatus")
    if status != "ENABLED":
        return KeyReport(index, None, failed=status == "FAILED")
    rules = {name.split("-")[1]: name for name in description.get("ContributorInsightsRuleList", ())}
    # Only an index needs the accessed-keys rule: its write throttles may be missing from the throttled-keys
    # rule.
    accessed_rule = rules.get("PKC") if index else None
    throttled_rule = rules.get("PKT")
    item_rule = rules.get("SKT")

    def fetch_top_keys(rule: str | None) -> tuple[KeyCounts, ...]:
        if not rule:
            return ()
        report = clients.cloudwatch.get_insight_rule_report(
            RuleName=rule,
            StartTime=to_datetime(minutes[-MAX_REPORT_MINUTES:].start),
            EndTime=to_datetime(minutes.stop),
            Period=60,
            MaxContributorCount=MAX_CONTRIBUTORS,
        )
        return tuple(
            KeyCounts(
                {
                    to_minute(point["Timestamp"]): point["ApproximateValue"]
                    for point in contributor["Datapoints"]
                    if point["ApproximateValue"]
                },
                ", ".join(contributor["Keys"]) if show_keys else None,
            )
            for contributor in report["Contributors"]
        )

    with ThreadPoolExecutor(3) as pool:
        throttled, accessed, items = pool.map(fetch_top_keys, (throttled_rule, accessed_rule, item_rule))
    return KeyReport(index, throttled_rule, throttled, accessed_rule, accessed, item_rule, items)

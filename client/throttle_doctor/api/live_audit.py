"""The modes of `audit` that read AWS: live tables with their current settings, or with a template's."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial

from msgspec.structs import replace

from throttle_doctor.api.progress import ProgressReporter
from throttle_doctor.api.targets import TableTarget, check_target_accounts
from throttle_doctor.audit.deploy import stack_reader
from throttle_doctor.audit.deploy.evaluation import build_template_report
from throttle_doctor.audit.deploy.table_deploy import TableDeploy
from throttle_doctor.audit.deploy.table_matching import match_live_tables
from throttle_doctor.audit.iac.declarations import CloudFormationStack, DeployTarget, ParsedTemplate
from throttle_doctor.audit.iac.source import TemplateSource
from throttle_doctor.aws import cloudtrail, owners
from throttle_doctor.aws.clients import AWS_ERRORS, Clients, describe_error
from throttle_doctor.aws.rate_limiter import RateLimiter
from throttle_doctor.errors import SourceFailed
from throttle_doctor.formatting import format_name
from throttle_doctor.model.attribution import (
    REGISTER_TARGET_EVENT,
    UPDATE_TABLE_EVENT,
    ChangeTool,
    CloudTrailEvent,
)
from throttle_doctor.remediation.prices import Prices
from throttle_doctor.risks.account_quota import AccountQuotaUsage
from throttle_doctor.risks.assessment import build_ranked_risks, check_table
from throttle_doctor.risks.checks import evaluate_at_measured_peak, needs_detailed_peak
from throttle_doctor.risks.fleet import DOLLARS_PER_SERIES, FleetReader
from throttle_doctor.risks.load_multiplier import evaluate_at_multiplier
from throttle_doctor.risks.report import Report, build_unevaluated_table
from throttle_doctor.risks.usage import TableUsage

# Any one of a template's tables identifies its stack. Several are tried, because some may be new.
MAX_STACK_LOOKUPS = 5

MISSING_STACK_GAP = (
    "The template that was last deployed, since {reason}. "
    "Any setting that differs from a live table's is taken as a change, and a renamed table as a new one."
)


def audit_region(
    clients: Clients,
    targets: Sequence[TableTarget],
    end: datetime,
    times: float | None,
    prices: Prices,
    progress: ProgressReporter,
) -> Report:
    """Audit the current settings of `targets`, or of every table in the Region if there are none."""
    fleet = FleetReader(clients, end, partial(needs_detailed_peak, multiplier=times or 1))
    table_names = list(dict.fromkeys(target.name for target in targets)) or fleet.list_table_names()
    descriptions = progress(
        fleet.describe_tables(table_names, were_listed=not targets), len(table_names), "Describing"
    )
    tables = [table for table in descriptions if table]
    check_target_accounts(targets, tables)

    evaluator = partial(evaluate_at_multiplier, multiplier=times) if times else evaluate_at_measured_peak
    check_matches = []
    account_usage = AccountQuotaUsage()
    usages = fleet.collect_usage(tables, whole_region=not targets)
    for usage in progress(usages, len(tables), "Reading the metrics of"):
        check_matches.append(check_table(usage, prices, evaluator))
        account_usage.add_table(usage)
    report = Report(
        risks=build_ranked_risks(check_matches, list(account_usage.check_quotas(times)), prices),
        region=clients.region,
        tables=len(check_matches),
        unjudged=[build_unevaluated_table(name, reason) for name, reason in sorted(fleet.caveats.items())],
    )
    return _add_collection_details(report, fleet)


def audit_deploy(
    clients: Clients,
    source: TemplateSource,
    stack_name: str | None,
    targets: Sequence[TableTarget],
    end: datetime,
    times: float | None,
    prices: Prices,
    progress: ProgressReporter,
) -> Report:
    """Audit the settings in the template `source` against the traffic of the matching live tables."""
    destination, missing_stack_reason = _resolve_destination(clients, source, stack_name)
    template = source.read_template(destination).select_tables([target.name for target in targets])
    template = template.exclude_remote_replicas(clients.region)

    fleet = FleetReader(clients, end, needs_peak=lambda _evidence, _scope: True)  # The limits will change.
    live_tables = _read_live_tables(fleet, template, targets, progress)
    proposals = [
        proposal for proposal in template.proposed_tables if proposal.live_name not in fleet.failed_tables
    ]
    table_matches = match_live_tables(proposals, live_tables, clients.region)
    deploys = [
        TableDeploy(proposal, template.tool, live_table, clients.region, fleet.period)
        for proposal, live_table in table_matches.pairs
    ]

    events = (
        _fetch_cloudtrail_events(clients, fleet)
        if any(deploy.has_lowered_setting for deploy in deploys)
        else []
    )
    report = build_template_report(template, deploys, prices, table_matches.unmatched, events, times)
    unevaluated_tables = [
        build_unevaluated_table(proposal.after.address, fleet.caveats[proposal.live_name])
        for proposal in proposals
        if proposal.live_name in fleet.caveats
    ]
    stack_gaps = (
        [MISSING_STACK_GAP.format(reason=missing_stack_reason)] if missing_stack_reason and deploys else []
    )
    report = replace(
        report,
        region=clients.region,
        stack=destination.stack.name if destination.stack else None,
        new_tables=table_matches.new_addresses,
        gaps=[*report.gaps, *stack_gaps],
        unjudged=[*report.unjudged, *unevaluated_tables],
    )
    return _add_collection_details(report, fleet)


def _add_collection_details(report: Report, fleet: FleetReader) -> Report:
    """Return `report` with the period, metric count and cost, gaps and errors that `fleet` recorded."""
    return replace(
        report,
        period=fleet.period,
        metric_series=fleet.series_count,
        metric_cost=round(fleet.series_count * DOLLARS_PER_SERIES, 5),
        gaps=[*report.gaps, *fleet.gaps],
        errors=fleet.errors,
    )


def _read_live_tables(
    fleet: FleetReader, template: ParsedTemplate, targets: Sequence[TableTarget], progress: ProgressReporter
) -> dict[str, TableUsage]:
    # An unreadable resource may not be a table at all, but a scalable target, for example.
    readable_proposals = (proposal for proposal in template.proposed_tables if proposal.after.is_readable)
    regional_proposals = (
        proposal for proposal in readable_proposals if proposal.after.may_be_in_region(fleet.clients.region)
    )
    table_names = list(
        dict.fromkeys(proposal.live_name for proposal in regional_proposals if proposal.live_name)
    )
    # A table that does not exist yet is not an error.
    tables = [table for table in fleet.describe_tables(table_names, were_listed=True) if table]
    check_target_accounts(targets, tables)
    usages = progress(fleet.collect_usage(tables, whole_region=False), len(tables), "Reading the metrics of")
    return {usage.evidence.table.name: usage for usage in usages}


def _resolve_destination(
    clients: Clients, source: TemplateSource, stack_name: str | None
) -> tuple[DeployTarget, str | None]:
    """Return the deploy target and, if it needs a stack that could not be found, the reason."""
    destination = DeployTarget(clients.region, stack_name)
    template = source.read_template(destination)  # Reports invalid arguments before any AWS call.
    if source.tool is not ChangeTool.CLOUDFORMATION:
        return destination, None
    if stack_name:
        if stack := stack_reader.describe_stack(clients, stack_name):
            return destination._replace(stack=stack), None
        reason = f"there is no stack named {format_name(stack_name)} in {clients.region}"
        return destination._replace(is_new_stack=True), reason
    try:
        stack = _find_template_stack(clients, template)
    except AWS_ERRORS as error:
        return destination, f"its stack could not be read: {describe_error(error)}"
    except SourceFailed as error:
        return destination, f"its stack was not named, and {error}"
    return destination._replace(stack=stack), None if stack else "its stack was neither named nor found"


def _find_template_stack(clients: Clients, template: ParsedTemplate) -> CloudFormationStack | None:
    """Return the stack that has one of `template`'s tables under the same logical ID, or None."""
    named_tables = [
        (proposal.after.address, proposal.live_name)
        for proposal in template.proposed_tables
        if proposal.live_name
    ]
    for address, name in named_tables[:MAX_STACK_LOOKUPS]:
        stack_name = owners.find_stack_name(clients, name)
        stack = stack_reader.describe_stack(clients, stack_name) if stack_name else None
        if stack and stack.physical_ids.get(address) == name:
            return stack
    return None


def _fetch_cloudtrail_events(clients: Clients, fleet: FleetReader) -> list[CloudTrailEvent]:
    """Return the week's capacity change events, or an empty list if CloudTrail cannot be read.

    They only show who raised a limit and when, so no result depends on them.
    """
    rate_limiter = RateLimiter(cloudtrail.LOOKUPS_PER_SECOND, cloudtrail.LOOKUPS_PER_SECOND)
    try:
        histories = [
            cloudtrail.lookup_events(clients.best_effort, rate_limiter, name, fleet.period.minutes)
            for name in (UPDATE_TABLE_EVENT, REGISTER_TARGET_EVENT)
        ]
    except AWS_ERRORS:
        return []
    return [event for history in histories for event in history.events]

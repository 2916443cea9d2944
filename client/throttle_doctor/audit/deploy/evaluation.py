"""Runs the applicable checks on each table of a template, and builds the report."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial

from msgspec.structs import replace

from throttle_doctor.audit.deploy.limit_decreases import (
    check_drift,
    check_minimum_reset,
    check_projected_limits,
)
from throttle_doctor.audit.deploy.new_index import check_index_backfill
from throttle_doctor.audit.deploy.replacement import check_starting_capacity, check_table_replaced
from throttle_doctor.audit.deploy.settings_checks import SETTINGS_CHECKS
from throttle_doctor.audit.deploy.table_deploy import TableDeploy
from throttle_doctor.audit.deploy.template_edits import convert_to_template_remedy
from throttle_doctor.audit.iac.declarations import ParsedTemplate
from throttle_doctor.model.attribution import CloudTrailEvent
from throttle_doctor.model.limits import WRITE
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.model.time_series import Period
from throttle_doctor.remediation.prices import Prices
from throttle_doctor.risks.assessment import build_risks_by_table, check_scopes, rank_risks
from throttle_doctor.risks.checks import INDEX_NOT_SCALED_CHECK, find_first_match
from throttle_doctor.risks.context import CheckContext, CheckMatch
from throttle_doctor.risks.load_multiplier import check_limits_at_multiplier, compute_breaking_multiplier
from throttle_doctor.risks.report import (
    Report,
    Risk,
    UnevaluatedTable,
    build_risk_id,
    build_unevaluated_table,
)
from throttle_doctor.risks.usage import USAGE_LOOKBACK


def build_offline_report(
    template: ParsedTemplate, prices: Prices, region: str | None, now: datetime
) -> Report:
    period = Period.from_end(now, USAGE_LOOKBACK)
    deploys = [
        TableDeploy(proposal, template.tool, None, region or "", period)
        for proposal in template.proposed_tables
    ]
    return replace(build_template_report(template, deploys, prices), region=region)


def build_template_report(
    template: ParsedTemplate,
    deploys: Sequence[TableDeploy],
    prices: Prices,
    unmatched_tables: Sequence[UnevaluatedTable] = (),
    trail_events: Sequence[CloudTrailEvent] = (),
    multiplier: float | None = None,
) -> Report:
    readable_deploys = [deploy for deploy in deploys if deploy.declared.is_readable]
    groups = [
        (deploy, group)
        for deploy in readable_deploys
        for group in _check_deploy(deploy, trail_events, multiplier)
    ]
    risks_by_group, _ = build_risks_by_table([group for _, group in groups], (), prices)
    risks = [
        _convert_to_template_risk(risk, deploy)
        for (deploy, _), risks in zip(groups, risks_by_group, strict=True)
        for risk in risks
    ]
    unresolved = [
        build_unevaluated_table(deploy.declared.address, reason)
        for deploy in deploys
        for reason in dict.fromkeys(deploy.declared.unresolved_reasons.values())
    ]
    unreadable = [
        build_unevaluated_table(address, reason) for address, reason in template.skipped_resources.items()
    ]
    unevaluated_tables = [*unresolved, *unmatched_tables, *unreadable]
    return Report(
        risks=rank_risks(risks),
        region=None,
        tables=len(readable_deploys),
        gaps=[*(f"{table.table}: {table.why}." for table in unevaluated_tables), *template.gaps],
        unjudged=unevaluated_tables,
    )


def _check_deploy(
    deploy: TableDeploy, trail_events: Sequence[CloudTrailEvent], multiplier: float | None
) -> Iterator[list[CheckMatch]]:
    """Yield matches in groups. Each group has one set of settings, and at most one match per scope."""
    matches = check_scopes(
        deploy.projected_usage,
        partial(_evaluate_scope, deploy=deploy, trail_events=trail_events, multiplier=multiplier),
    )
    yield [match for match in matches if match.context.table_usage is deploy.projected_usage]
    # A drift match has the settings of `usage_with_drift_reverted`.
    yield [match for match in matches if match.context.table_usage is not deploy.projected_usage]
    if replacement_match := check_table_replaced(
        CheckContext(deploy.projected_usage, CapacityScope(None, WRITE), None), deploy
    ):
        yield [replacement_match]


def _evaluate_scope(
    context: CheckContext,
    deploy: TableDeploy,
    trail_events: Sequence[CloudTrailEvent],
    multiplier: float | None,
) -> CheckMatch | None:
    if not deploy.can_evaluate(context.scope):
        return None
    if not deploy.has_traffic:
        return check_starting_capacity(context, deploy) or find_first_match(SETTINGS_CHECKS, context)

    deploy_match = check_index_backfill(context, deploy) or _select_highest_severity(
        check_projected_limits(context, deploy, trail_events),
        check_starting_capacity(context, deploy),
        check_minimum_reset(context, deploy, trail_events),
    )
    if multiplier:
        return _select_highest_severity(
            _add_breaking_multiplier(deploy_match), check_limits_at_multiplier(context, multiplier)
        )
    return deploy_match or find_first_match([INDEX_NOT_SCALED_CHECK], context) or check_drift(context, deploy)


def _select_highest_severity(*candidates: CheckMatch | None) -> CheckMatch | None:
    """Return the candidate with the highest severity, the first on a tie, or None if there is none."""
    return max(
        filter(None, candidates), key=lambda check_match: check_match.result.severity.rank, default=None
    )


def _add_breaking_multiplier(check_match: CheckMatch | None) -> CheckMatch | None:
    if not check_match or not check_match.context.peak.rate:
        return check_match
    context, result = check_match.context, check_match.result
    breaks_at = compute_breaking_multiplier(context, result.limit or context.limit.units)
    return check_match._replace(result=result._replace(breaks_at=breaks_at))


def _convert_to_template_risk(risk: Risk, deploy: TableDeploy) -> Risk:
    """Return `risk` with template edits as its remedies, and an id built from the table's address.

    The address, unlike the table's name, is the same offline and in every stack.
    """
    remedies = [convert_to_template_remedy(remedy, deploy) for remedy in risk.remedies]
    if risk.risk == "drift":  # the costs would be relative to settings that the table will not have
        remedies = [replace(remedy, cost=None, cost_after_quota=None, cost_basis=None) for remedy in remedies]
    return replace(
        risk,
        id=build_risk_id(deploy.declared.address, CapacityScope(risk.index, risk.direction), risk.risk),
        remedies=tuple(remedies),
    )

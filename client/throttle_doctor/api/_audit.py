"""Implements `api.audit`."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from throttle_doctor.api.arguments import build_argument_error, resolve_week_end, to_string_list
from throttle_doctor.api.files import FilePath, translate_read_errors
from throttle_doctor.api.progress import ProgressReporter, ignore_progress
from throttle_doctor.api.targets import parse_targets, resolve_single_region
from throttle_doctor.audit.deploy.evaluation import build_offline_report
from throttle_doctor.audit.iac.declarations import DeployTarget
from throttle_doctor.audit.iac.source import TemplateSource
from throttle_doctor.errors import BadArgumentError
from throttle_doctor.remediation.prices import LIST_PRICES, Prices
from throttle_doctor.risks.report import Report, apply_acceptances

if TYPE_CHECKING:
    import boto3

# Above this multiple, last week's traffic no longer predicts the load.
MAX_LOAD_MULTIPLIER = 1_000


def audit(
    tables: str | Iterable[str] = (),
    *,
    template: FilePath | None = None,
    parameters: Mapping[str, str] | None = None,
    stack: str | None = None,
    offline: bool = False,
    times: float | None = None,
    accept: str | Iterable[str] = (),
    at: datetime | None = None,
    prices: Prices = LIST_PRICES,
    region: str | None = None,
    session: "boto3.Session | None" = None,
    progress: ProgressReporter = ignore_progress,
) -> Report:
    """List what is likely to throttle next. `tables` are names or ARNs; by default all tables are audited.

    `template` is the path of a CloudFormation, SAM or CDK template, or of the output of `terraform show
    -json`. Its settings are evaluated instead of the current ones, and with `offline` AWS is not read.
    `times` reports what throttles at that multiple of each peak. `accept` lists the ids of risks to mark as
    accepted.
    """
    end = resolve_week_end(at)
    targets = parse_targets(tables)
    region = resolve_single_region(targets, region)
    if template is None and (parameters or stack or offline):
        raise BadArgumentError("{stack}, {offline} and parameters need {template}.")
    if offline and (times is not None or at):
        raise BadArgumentError("{times} and {at} are about live traffic, which {offline} does not read.")
    if times is not None and not 1 <= times <= MAX_LOAD_MULTIPLIER:
        raise build_argument_error(
            "times", f"is a multiple of the peak from 1 to {MAX_LOAD_MULTIPLIER:,}", times
        )
    source = None if template is None else _read_template_source(Path(template), parameters or {})

    if source and offline:
        region = region or (session.region_name if session else None)
        table_names = [target.name for target in targets]
        proposed_template = source.read_template(DeployTarget(region, stack)).select_tables(table_names)
        report = build_offline_report(proposed_template, prices, region, end)
    else:
        # boto3 is slow to import.
        from throttle_doctor.api.live_audit import audit_deploy, audit_region
        from throttle_doctor.api.session import open_clients

        with open_clients(session, region) as clients:
            if source:
                report = audit_deploy(clients, source, stack, targets, end, times, prices, progress)
            else:
                report = audit_region(clients, targets, end, times, prices, progress)
    report = replace(report, times=times, template=source.name if source else None)
    return apply_acceptances(report, to_string_list(accept))


def _read_template_source(path: Path, parameters: Mapping[str, str]) -> TemplateSource:
    with translate_read_errors(path):
        return TemplateSource(str(path), path.read_bytes(), parameters)

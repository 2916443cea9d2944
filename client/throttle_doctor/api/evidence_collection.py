"""Collects evidence from AWS for the requested tables, or for all tables that throttled."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import boto3

from throttle_doctor.api.collected import Collected
from throttle_doctor.api.progress import ProgressReporter
from throttle_doctor.api.session import open_clients
from throttle_doctor.api.targets import TableTarget, find_first_region
from throttle_doctor.aws.clients import Clients
from throttle_doctor.aws.collect import collect_evidence
from throttle_doctor.aws.discovery import find_throttled_tables
from throttle_doctor.errors import DoctorError, TableNotFound
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.time_series import Period

# More workers would soon exceed DescribeContributorInsights' quota of 5 calls a second.
MAX_CONCURRENT_TABLES = 8


def collect_from_aws(
    targets: Sequence[TableTarget],
    period: Period,
    show_keys: bool,
    team_tags: Sequence[str],
    session: boto3.Session | None,
    region: str | None,
    progress: ProgressReporter,
) -> Collected:
    with open_clients(session, region or find_first_region(targets)) as clients:
        has_explicit_targets, gaps = bool(targets), list[str]()
        if not has_explicit_targets:
            discovery = find_throttled_tables(clients, period, datetime.now(UTC))
            targets = [TableTarget(name) for name in discovery.throttle_events_by_table]
            gaps = list(discovery.gaps)
        clients_by_region = {target.region: Clients(clients.session, target.region) for target in targets}
        clients_by_region[None] = clients

        def collect_table(target: TableTarget) -> Evidence | DoctorError:
            try:
                evidence = collect_evidence(
                    clients_by_region[target.region],
                    target.name,
                    period,
                    show_keys=show_keys,
                    team_tags=team_tags,
                )
                target.require_account(evidence.table.ref.account)
            except TableNotFound as error:
                hint = f" Check that these credentials are for account {target.account}."
                return TableNotFound(f"{error}{hint}") if target.account else error
            except DoctorError as error:
                return error
            return evidence

        with ThreadPoolExecutor(MAX_CONCURRENT_TABLES) as pool:
            results = list(progress(pool.map(collect_table, targets), len(targets), "Examining"))

    failures = [result for result in results if isinstance(result, DoctorError)]
    if not has_explicit_targets:  # A discovered table that has since been deleted is a gap, not a user error.
        gaps += [str(failure) for failure in failures if isinstance(failure, TableNotFound)]
        failures = [failure for failure in failures if not isinstance(failure, TableNotFound)]
    evidence = {result.table.ref: result for result in results if isinstance(result, Evidence)}
    return Collected(tuple(evidence.values()), tuple(gaps), tuple(failures))

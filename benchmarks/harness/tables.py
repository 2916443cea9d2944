"""Adds scenarios to the simulated account as tables, with as much metric history as a real table has."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime

from msgspec import structs

from throttle_doctor.demo.account.account import MockAccount
from throttle_doctor.demo.scenario import Scenario
from throttle_doctor.demo.simulate import simulate_evidence
from throttle_doctor.demo.stack import ACCOUNT, REGION
from throttle_doctor.model.evidence import HISTORY_DAYS, ScopeMetrics
from throttle_doctor.model.table import Table, TableRef
from throttle_doctor.model.time_series import DAY, HOUR, Series

MIN_SCENARIO_MINUTES = 250  # one hour, its baseline window, and a margin


def add_tables(account: MockAccount, tables: Mapping[str, Scenario]) -> None:
    names_by_scenario: defaultdict[int, list[str]] = defaultdict(list)  # each scenario is simulated once
    for name, scenario in tables.items():
        names_by_scenario[id(scenario)].append(name)
    for names in names_by_scenario.values():
        scenario = tables[names[0]]
        extended_scenario = replace(scenario, minutes=max(scenario.minutes, MIN_SCENARIO_MINUTES))
        evidence = simulate_evidence(
            extended_scenario, datetime.now(UTC), TableRef(ACCOUNT, REGION, names[0]), show_keys=True
        )
        scopes = tuple(map(_add_history, evidence.scope_metrics))
        account.load_evidence(
            structs.replace(evidence, table=_add_item_counts(evidence.table), scope_metrics=scopes), names
        )


def _add_item_counts(table: Table) -> Table:
    base, *indexes = table.resources
    populated_base = structs.replace(base, item_count=10**7, size_bytes=10**10)
    return structs.replace(table, resources=(populated_base, *indexes))


def _add_history(scope: ScopeMetrics) -> ScopeMetrics:
    """Return `scope` with `HISTORY_DAYS` of history: its first minute's values, with a daily cycle."""
    first_minute = min(scope.consumed)

    def build_history(recent: Series, period_minutes: int) -> Series:
        starts = (
            range(first_minute - HISTORY_DAYS * DAY, first_minute, period_minutes)
            if recent.get(first_minute)
            else ()
        )
        return {
            start: round(
                recent[first_minute]
                * period_minutes
                * (0.85 + 0.15 * math.cos((start - first_minute) * math.tau / DAY))
            )
            for start in starts
        }

    return structs.replace(
        scope,
        past_consumed=build_history(scope.consumed, HOUR),
        past_throttle_events=build_history(scope.throttle_events, 5),
    )

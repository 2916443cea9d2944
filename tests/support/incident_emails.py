"""Runs the real handlers and diagnosis on a scripted load."""

from datetime import timedelta
from unittest import mock

from msgspec.structs import replace

from throttle_doctor.demo.scenario import START, Scenario, ScriptedLoad
from throttle_doctor.demo.scenarios import WRITES
from throttle_doctor.demo.simulate import simulate_evidence
from throttle_doctor.model.owner import Owner, Ownership

MINUTE = timedelta(minutes=1)


def simulate_incident_emails(harness, minutes, team=None, **load):
    """Analyze the table every five minutes for `minutes`, and return the delivered emails.

    Each value of `load` is keyed by minutes since the start. Capacity defaults to 100.
    """

    def collect_evidence(_clients, name, period, **_):
        elapsed_minutes = (period.end - started_at) // MINUTE
        scripts = {
            field: {
                START if minute == START else minute - elapsed_minutes: value
                for minute, value in script.items()
                if minute <= elapsed_minutes
            }
            for field, script in load.items()
        }
        scenario = Scenario(loads={WRITES: ScriptedLoad(**scripts)}, indexes=(), burst_seconds=0)
        evidence = simulate_evidence(scenario, period.end, harness.get_table_ref(name))
        return replace(evidence, period=period, ownership=Ownership(Owner(team)))

    started_at = harness.now
    with mock.patch("throttle_doctor.handlers.table_analysis.collect_evidence", collect_evidence):
        for _ in range(minutes // 5):
            harness.now += 5 * MINUTE
            harness.simulated_stack.invoke_analyze({"table": "orders"})
            harness.simulated_stack.invoke_notify()
    return harness.simulated_stack.receive_notifications()

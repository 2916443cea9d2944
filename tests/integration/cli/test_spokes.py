"""Tests of `spokes` on the state that the real handlers store as spokes are added, fail and are removed."""

import json
from datetime import datetime, timedelta
from unittest import mock

import pytest
from click.testing import CliRunner

from tests.support.organization_harness import simulate_organization
from tests.support.stack_lookup import stub_stack_lookup
from tests.support.stack_template import BUS_ARN, LISTED_ACCOUNT, MEMBER_ACCOUNT
from throttle_doctor.cli.main import main
from throttle_doctor.handlers.spokes import check_expected_accounts

OHIO, OREGON = "us-east-2", "us-west-2"


@pytest.fixture
def org():
    with simulate_organization(SPOKE_ACCOUNTS=LISTED_ACCOUNT) as org:
        yield org


def run_spokes(org, *arguments, listed="", is_hub=True):
    outputs = {"HubBusArn": BUS_ARN} if is_hub else {}
    table_name = org.harness.simulated_stack.table_name
    clock = mock.Mock(now=lambda _zone: org.harness.now)
    with (
        stub_stack_lookup(table_name, outputs=outputs, parameters={"SpokeAccounts": listed}),
        mock.patch("throttle_doctor.api._spokes.datetime", clock),
        mock.patch("throttle_doctor.cli.spokes.datetime", clock),
    ):
        return CliRunner().invoke(main, ["spokes", *arguments], catch_exceptions=False)


def list_states(org, **stack_options):
    rows = json.loads(run_spokes(org, "--json", **stack_options).stdout)["spokes"]
    return [(row["account"], row["region"], row["state"]) for row in rows]


def remove_spoke(org, *account_and_region):
    del org.role_templates[account_and_region], org.rule_templates[account_and_region]


def test_spokes_lists_each_state_with_details(org, snapshot):
    org.deploy_spokes(MEMBER_ACCOUNT, OREGON, OHIO, "eu-north-1", "ap-south-1")
    del org.rule_templates[MEMBER_ACCOUNT, OHIO]
    del org.role_templates[MEMBER_ACCOUNT, "eu-north-1"]
    remove_spoke(org, MEMBER_ACCOUNT, OREGON)
    org.advance_minutes(10)
    assert list_states(org, listed=LISTED_ACCOUNT) == [
        (MEMBER_ACCOUNT, "ap-south-1", "watched"),
        (MEMBER_ACCOUNT, "eu-north-1", "failing"),
        (MEMBER_ACCOUNT, OHIO, "late"),
        (MEMBER_ACCOUNT, OREGON, "gone"),
        (LISTED_ACCOUNT, None, "awaited"),
    ]
    assert run_spokes(org, listed=LISTED_ACCOUNT).stdout == snapshot


def test_spokes_omits_removed_spoke_after_forgotten_at(org):
    org.deploy_spokes(LISTED_ACCOUNT, OHIO)
    remove_spoke(org, LISTED_ACCOUNT, OHIO)
    org.advance_minutes(20)
    [row] = json.loads(run_spokes(org, "--json").stdout)["spokes"]
    org.harness.now = datetime.fromisoformat(row["forgotten_at"]) - timedelta(minutes=10)
    org.advance_minutes(5)
    assert list_states(org) == [(LISTED_ACCOUNT, OHIO, "gone")]
    org.advance_minutes(5)
    assert list_states(org) == []
    assert list_states(org, listed=LISTED_ACCOUNT) == [(LISTED_ACCOUNT, None, "forgotten")]


def test_spokes_omits_pending_account_removed_from_spoke_accounts(org):
    check_expected_accounts(org.harness.context)
    assert list_states(org, listed=LISTED_ACCOUNT) == [(LISTED_ACCOUNT, None, "awaited")]
    assert run_spokes(org).stdout.startswith("No spoke has reported")


@pytest.mark.parametrize(("minutes", "state"), [(8, "watched"), (9, "late")])
def test_spokes_reports_late_if_hub_has_stopped(org, minutes, state):
    org.deploy_spokes(MEMBER_ACCOUNT, OHIO)
    org.harness.now += timedelta(minutes=minutes)
    assert list_states(org) == [(MEMBER_ACCOUNT, OHIO, state)]


def test_spokes_rejects_non_hub_stack(org):
    result = run_spokes(org, is_hub=False)
    assert result.exit_code == 2 and "is no hub. Deploy it with OrganizationId" in result.stderr

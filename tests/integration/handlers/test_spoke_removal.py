"""Tests the spoke removal procedure in docs/organisation.md."""

import pytest
from msgspec.structs import replace

from tests.support.stack_template import MEMBER_ACCOUNT

OHIO = "us-east-2"


@pytest.fixture
def org(org):
    """A hub with one spoke, whose open incident has been notified."""
    org.deploy_spokes(MEMBER_ACCOUNT, OHIO)
    org.emit_events(org.seed_table(MEMBER_ACCOUNT, OHIO))
    org.harness.receive_subjects()
    return org


def update_settings(org, **settings):
    context = org.harness.context
    context.__init__(replace(context.settings, **settings))
    context.now = lambda: org.harness.now


def test_excluding_spoke_tables_closes_incidents_on_next_sweep(org):
    update_settings(org, exclude_tables=f"{MEMBER_ACCOUNT}/{OHIO}/*")
    org.advance_minutes(5)
    assert org.harness.receive_change_types() == ["closed"]

    org.role_templates.clear(), org.rule_templates.clear()
    org.advance_minutes(15)
    assert org.harness.receive_change_types() == ["unreachable"]
    org.advance_minutes(30)
    assert org.harness.receive_change_types() == []


def test_disabling_hub_closes_spoke_incidents_without_further_notifications(org):
    update_settings(org, spoke_bus="")
    org.role_templates.clear(), org.rule_templates.clear()
    org.advance_minutes(30)
    assert org.harness.receive_change_types() == ["closed"]

"""Implements `api.spokes`."""

from datetime import UTC, datetime

import boto3

from throttle_doctor.api.deployed_stack import open_deployed_stack
from throttle_doctor.errors import BadInput
from throttle_doctor.findings.spoke_list import SpokeList, build_spoke_list
from throttle_doctor.incidents.spokes import correct_future_timestamps
from throttle_doctor.notifications.render.stack_ref import DEFAULT_STACK_NAME
from throttle_doctor.storage.spoke_registry import SpokeRegistry


def spokes(
    *, stack: str = DEFAULT_STACK_NAME, region: str | None = None, session: boto3.Session | None = None
) -> SpokeList:
    """List each account and Region that reports to the hub, and each SpokeAccounts entry that does not."""
    with open_deployed_stack(stack, region, session) as hub:
        if not hub.is_hub:
            raise BadInput(f"The stack {stack} is no hub. Deploy it with OrganizationId or SpokeAccounts.")
        spoke_accounts = list(SpokeRegistry(hub.clients, hub.outputs["FindingsTableName"]).iter_accounts())
    now = datetime.now(UTC)
    expected_accounts = set(filter(None, hub.parameters["SpokeAccounts"].split(",")))
    return build_spoke_list(
        (correct_future_timestamps(account, now) for account in spoke_accounts), expected_accounts, now
    )

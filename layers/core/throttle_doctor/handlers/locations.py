"""The accounts and Regions that the stack monitors: its own, and a hub's spokes."""

from throttle_doctor.aws.clients import Clients
from throttle_doctor.errors import SourceFailed
from throttle_doctor.handlers.context import AppContext
from throttle_doctor.incidents.spokes import Spoke, correct_future_timestamps
from throttle_doctor.model.table import TableRef


def find_spoke(app: AppContext, account: str, region: str) -> Spoke | None:
    if not app.settings.is_hub or app.settings.is_stack_location(account, region):
        return None
    return correct_future_timestamps(app.registry.get_account(account), app.now()).spokes.get(region)


def is_monitored_location(app: AppContext, account: str, region: str) -> bool:
    return app.settings.is_stack_location(account, region) or find_spoke(app, account, region) is not None


def is_monitored_table(app: AppContext, table: TableRef) -> bool:
    return app.settings.matches_table_filters(table) and is_monitored_location(
        app, table.account, table.region
    )


def get_clients(app: AppContext, account: str, region: str, *, refresh: bool = False) -> Clients:
    """Return the clients for `account` and `region`. `refresh` assumes a spoke's role again."""
    if app.settings.is_stack_location(account, region):
        return app.clients
    role_name = f"{app.settings.spoke_bus}-{region}"  # as in spoke.yaml
    role_arn = f"arn:{app.settings.partition}:iam::{account}:role/{role_name}"
    if refresh:
        app.roles.discard_credentials(role_arn)
    return app.roles.get_clients(role_arn, region)


def get_reachable_clients(app: AppContext, account: str, region: str) -> Clients:
    """Return the clients for `account` and `region`.

    Raise `SourceFailed` at once for a spoke that was just unreachable, so that its timeouts delay no other.
    """
    spoke = find_spoke(app, account, region)
    if reason := spoke and spoke.get_unreachable_reason(app.now()):
        raise SourceFailed(reason)
    return get_clients(app, account, region)

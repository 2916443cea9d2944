"""A hub's registry of spokes in the findings table, with one item for each account."""

from collections.abc import Iterator, Sequence

from throttle_doctor.aws.clients import Clients
from throttle_doctor.incidents.spokes import SpokeAccount
from throttle_doctor.model.messages import Message
from throttle_doctor.storage import items
from throttle_doctor.storage.items import SHARDS
from throttle_doctor.storage.transactions import save_with_messages


class SpokeRegistry:
    def __init__(self, clients: Clients, table_name: str) -> None:
        self._clients, self._table_name = clients, table_name

    def get_account(self, account_id: str) -> SpokeAccount:
        """Return the stored account, or one with no spokes if `account_id` is not stored."""
        return next(
            self._query_accounts(items.compute_shard(account_id), account_id), SpokeAccount(account_id)
        )

    def iter_accounts(self) -> Iterator[SpokeAccount]:
        return (account for shard in SHARDS for account in self._query_accounts(shard))

    def save_account(self, account: SpokeAccount, messages: Sequence[Message]) -> None:
        item = items.build_item(
            f"SPOKES#{items.compute_shard(account.id)}",
            f"ACCOUNT#{account.id}",
            revision=account.revision,
            account=account.id,
            watched=sorted(region for region, spoke in account.spokes.items() if not spoke.is_unhealthy),
            troubled=sorted(region for region, spoke in account.spokes.items() if spoke.is_unhealthy),
            body=items.encode_body(account),
        )
        save_with_messages(self._clients, self._table_name, [item], messages)

    def _query_accounts(self, shard: int, account_id: str = "") -> Iterator[SpokeAccount]:
        account_items = items.query_by_prefix(
            self._clients, self._table_name, f"SPOKES#{shard}", f"ACCOUNT#{account_id}"
        )
        return (items.decode_body(item, SpokeAccount) for item in account_items)

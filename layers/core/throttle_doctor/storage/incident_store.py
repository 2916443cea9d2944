"""Stores incidents, their history pages, their evidence and mutes in the findings table."""

import gzip
import heapq
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from hashlib import sha256
from itertools import batched, chain, islice

import msgspec
from botocore.exceptions import ClientError
from msgspec.structs import replace

from throttle_doctor.aws.clients import AWS_ERRORS, Clients, get_error_code
from throttle_doctor.incidents.history import IncidentHistory
from throttle_doctor.incidents.incident import Incident
from throttle_doctor.incidents.mutes import Mute
from throttle_doctor.model import serialization
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.messages import Message
from throttle_doctor.model.table import TableRef
from throttle_doctor.storage import items
from throttle_doctor.storage.history_pages import archive_history, may_have_pages, restore_history
from throttle_doctor.storage.items import SHARDS, DynamoDbItem
from throttle_doctor.storage.migrations import migrate_incident
from throttle_doctor.storage.transactions import save_with_messages

BY_MONTH_INDEX, TRACKED_INDEX = "by-month", "followed"
EVIDENCE_PART_BYTES = 350_000  # DynamoDB's item size limit is 400 KB

# An incident is indexed by its opening month and can stay open indefinitely, so a query reads every month
# from this one, which precedes the first release.
FIRST_INDEXED_MONTH = datetime(2026, 1, 1, tzinfo=UTC)
MUTES_INDEX_KEY = "MUTES"  # in the by-month index, so that a muted table without incidents can be found
MAX_CONCURRENT_QUERIES = 8

# History pages and evidence are written before the incident's end, and so its expiry, is known. They get
# this much extra TTL, so that only those of a long incident need to be renewed.
HISTORY_TTL_MARGIN = timedelta(days=3)
HISTORY_RENEWAL_INTERVAL = timedelta(days=1)
_HISTORY_ITEM_TYPES = ("HISTORY", "EVIDENCE", "EPISODE", "SHARED")


class IncidentStore:
    def __init__(self, clients: Clients, table_name: str, retention: timedelta = timedelta(days=90)) -> None:
        self._clients, self._table_name, self._retention = clients, table_name, retention

    def find_latest_incident(self, table: TableRef) -> Incident | None:
        return next(self.iter_table_incidents(table, page_size=1), None)

    def iter_table_incidents(self, table: TableRef, page_size: int = 100) -> Iterator[Incident]:
        """Return the table's incidents, newest first, as in every listing of this class."""
        incident_items = self._query_by_prefix(table, "INCIDENT#", ScanIndexForward=False, Limit=page_size)
        return (_decode_incident(item) for item in incident_items)

    def iter_tracked_incidents(self) -> Iterator[Incident]:
        return self._query_index(TRACKED_INDEX, "followed_shard = :key", [str(shard) for shard in SHARDS])

    def iter_tracked_tables(self) -> Iterator[TableRef]:
        """Yield the tables that have a tracked incident.

        Project only `pk`, so that an undecodable `body` cannot fail the sweep.
        """
        for shard in SHARDS:
            values = {":key": str(shard)}
            options = {"IndexName": TRACKED_INDEX, "ProjectionExpression": "pk"}
            for item in items.query_items(
                self._clients, self._table_name, "followed_shard = :key", values, **options
            ):
                yield _parse_pk(item)

    def iter_incidents_active_between(self, start: datetime, end: datetime) -> Iterator[Incident]:
        """Yield the incidents that had opened by `end`, except those that had ended before `start`."""
        shards = self._query_month_shards(
            _list_month_shards(min(start, FIRST_INDEXED_MONTH), end),
            "month_shard = :key AND id < :last",
            {":last": f"{end.astimezone(UTC):%Y%m%d-%H%M}~", ":start": items.format_timestamp(start)},
            FilterExpression=(
                "attribute_not_exists(ended) OR ended >= :start OR attribute_exists(followed_shard)"
            ),
        )
        for month_shards in batched(shards, len(SHARDS), strict=True):
            yield from _merge_shards(month_shards)

    def find_tables(self, now: datetime, name: str | None = None) -> list[TableRef]:
        """Return the tables that have a stored incident or mute, or only those called `name`."""
        shards = self._query_month_shards(
            [MUTES_INDEX_KEY, *_list_month_shards(FIRST_INDEXED_MONTH, now)],
            "month_shard = :key",
            {":name": name},
            ProjectionExpression="pk",
            **({"FilterExpression": "table_name = :name"} if name else {}),
        )
        return sorted(set(map(_parse_pk, chain.from_iterable(shards))))

    def find_incident_by_id(self, incident_id: str) -> Incident | None:
        incidents = self._query_index(
            BY_MONTH_INDEX,
            "month_shard = :key AND id = :id",
            [_build_month_shard(incident_id)],
            {":id": incident_id},
        )
        return next(incidents, None)

    def load_history(self, incident: Incident) -> Incident:
        if not may_have_pages(incident):
            return incident
        pages = self._query_history_items(incident, f"HISTORY#{incident.number:06}#")
        # A page that was written after `incident` was read would duplicate entries that `incident` still has.
        earlier_pages = (page for page in pages if page["sk"]["S"] <= _build_history_page_sk(incident))
        return restore_history(incident, [items.decode_body(page, IncidentHistory) for page in earlier_pages])

    def save_incident(
        self, incident: Incident, latest: Incident | None, messages: Sequence[Message], now: datetime
    ) -> Incident:
        """Store `incident` and `messages` atomically, and return the incident without archived history.

        Raise `WriteConflictError` if another writer stored a revision first.
        """
        incident, page = archive_history(incident)
        changed_incidents = [incident]
        if latest and latest.number != incident.number:
            # Increment its revision, so that a slower analysis cannot reopen the previous incident.
            changed_incidents.append(replace(latest, revision=latest.revision + 1))
        versioned_items = [
            _build_incident_item(
                changed, None if changed.is_tracked else self._compute_ttl(changed.ended or now)
            )
            for changed in changed_incidents
        ]
        if page:
            page_sk, body = _build_history_page_sk(incident), items.encode_body(page)
            versioned_items.append(self._build_history_item(incident, page_sk, now, revision=1, body=body))
        save_with_messages(self._clients, self._table_name, versioned_items, messages)
        try:
            for changed in changed_incidents:
                self._renew_history(changed, latest.analyzed_at if latest else None, now)
        except AWS_ERRORS:  # the incident is stored, and the margin lasts until the next renewal
            logging.getLogger(__name__).exception("Failed to renew the TTL of an incident's history")
        return incident

    def _renew_history(self, incident: Incident, last_analyzed_at: datetime | None, now: datetime) -> None:
        """Extend the TTL of a long incident's pages and evidence, once a day and when it ends."""
        end = now if incident.is_tracked else incident.ended or now
        is_renewed_today = incident.is_tracked and last_analyzed_at and last_analyzed_at.date() == now.date()
        if end - incident.opened < HISTORY_RENEWAL_INTERVAL or is_renewed_today:
            return
        min_expires = self._compute_ttl(end + HISTORY_RENEWAL_INTERVAL)
        new_ttl = items.serialize_attributes({"expires": self._compute_ttl(end + HISTORY_TTL_MARGIN)})
        for item_type in _HISTORY_ITEM_TYPES:
            for item in self._query_history_items(incident, f"{item_type}#{incident.number:06}#"):
                if int(item["expires"]["N"]) < min_expires:
                    self._put_item_if(
                        item | new_ttl, "revision = :read", {":read": int(item["revision"]["N"])}
                    )

    def save_evidence(
        self, incident: Incident, evidence: Evidence, episode_numbers: Sequence[int | None] = (None,)
    ) -> None:
        """Store `evidence` for each of `episode_numbers`, where None means the incident itself.

        Evidence from a later revision is not overwritten.
        """
        compressed, now = (
            gzip.compress(serialization.encode_evidence([evidence]), mtime=0),
            evidence.period.end,
        )
        specific_numbers = [episode for episode in episode_numbers if episode is not None]
        if len(specific_numbers) <= 1:
            for episode in episode_numbers:
                self._put_evidence_parts(incident, _build_evidence_prefix(incident, episode), now, compressed)
            return
        # One diagnosis can cover every scope of a table with many indexes, so the episodes reference one
        # immutable copy.
        shared_prefix = f"SHARED#{incident.number:06}#{incident.revision:09}#{specific_numbers[0]:06}#"
        self._put_evidence_parts(incident, shared_prefix, now, compressed)
        for episode in specific_numbers:
            self._put_evidence_item(
                incident, f"{_build_evidence_prefix(incident, episode)}00", now, shared=shared_prefix
            )
        if None in episode_numbers:
            self._put_evidence_parts(incident, _build_evidence_prefix(incident, None), now, compressed)

    def _put_evidence_parts(self, incident: Incident, prefix: str, now: datetime, compressed: bytes) -> None:
        offsets = range(0, len(compressed), EVIDENCE_PART_BYTES)
        for part_index, offset in enumerate(offsets):
            body = compressed[offset : offset + EVIDENCE_PART_BYTES]
            self._put_evidence_item(incident, f"{prefix}{part_index:02}", now, parts=len(offsets), body=body)

    def _put_evidence_item(self, incident: Incident, sk: str, as_of: datetime, **attributes: object) -> None:
        item = self._build_history_item(
            incident,
            sk,
            max(as_of, incident.analyzed_at or incident.opened),  # the evidence of a missed period is older
            as_of=as_of.astimezone(UTC).isoformat(timespec="microseconds"),
            revision=incident.revision,
            **attributes,
        )
        self._put_item_if(
            item,
            "attribute_not_exists(revision) OR revision <= :revision OR incident_id < :id",
            {":revision": incident.revision, ":id": incident.id},
        )

    def _build_history_item(
        self, incident: Incident, sk: str, now: datetime, **attributes: object
    ) -> DynamoDbItem:
        expires = self._compute_ttl(now + HISTORY_TTL_MARGIN)
        return items.build_item(
            _build_pk(incident.table), sk, incident_id=incident.id, expires=expires, **attributes
        )

    def _query_history_items(self, incident: Incident, prefix: str) -> Iterator[DynamoDbItem]:
        """Return the items under `prefix`, except those that an expired incident of the same number left."""
        own_id = {"S": incident.id}
        history_items = self._query_by_prefix(incident.table, prefix)
        return (item for item in history_items if item.get("incident_id", own_id) == own_id)

    def _put_item_if(self, item: DynamoDbItem, condition: str, values: Mapping[str, object]) -> None:
        try:
            self._clients.dynamodb.put_item(
                TableName=self._table_name,
                Item=item,
                ConditionExpression=condition,
                ExpressionAttributeValues=items.serialize_attributes(values),
            )
        except ClientError as error:
            if get_error_code(error) != "ConditionalCheckFailedException":
                raise

    def load_evidence(self, incident: Incident, episode_number: int | None = None) -> Evidence | None:
        """Return the stored evidence, or None if it has expired or its parts are being replaced."""
        parts = list(self._query_history_items(incident, _build_evidence_prefix(incident, episode_number)))
        if parts and "shared" in parts[0]:
            parts = list(self._query_by_prefix(incident.table, parts[0]["shared"]["S"]))
        parts = [part for part in parts if part["as_of"] == parts[0]["as_of"]]
        if not parts or len(parts) != int(parts[0]["parts"]["N"]):
            return None
        return _decode_evidence(b"".join(part["body"]["B"] for part in parts))

    def list_mutes(self, table: TableRef) -> list[Mute]:
        return [items.decode_body(item, Mute) for item in self._query_by_prefix(table, "MUTE#")]

    def save_mute(self, table: TableRef, mute: Mute) -> None:
        item = items.build_item(
            _build_pk(table),
            _build_mute_sk(mute),
            month_shard=MUTES_INDEX_KEY,
            id=_build_mute_sk(mute),
            table_name=table.name,
            until=items.format_timestamp(mute.until),
            body=items.encode_body(mute),
            # The item outlives the mute, so that throttling during the mute stays suppressed.
            expires=int((mute.until + timedelta(days=1)).timestamp()),
        )
        self._clients.dynamodb.put_item(TableName=self._table_name, Item=item)

    def delete_table_records(self, table: TableRef) -> None:
        """Delete every item stored for `table`. Only the selftest calls this, for its own tables."""
        options = {"ProjectionExpression": "pk, sk", "ConsistentRead": True}
        for key in list(
            items.query_items(
                self._clients, self._table_name, "pk = :pk", {":pk": _build_pk(table)}, **options
            )
        ):
            self._clients.dynamodb.delete_item(TableName=self._table_name, Key=key)

    def _query_index(
        self, index_name: str, condition: str, shard_keys: Sequence[str], values: dict[str, str] | None = None
    ) -> Iterator[Incident]:
        options = {"IndexName": index_name, "ScanIndexForward": False}
        shards = [
            items.query_items(
                self._clients, self._table_name, condition, {":key": key, **(values or {})}, **options
            )
            for key in shard_keys
        ]
        return _merge_shards(shards)

    def _query_month_shards(
        self, shard_keys: Sequence[str], condition: str, values: Mapping[str, object], **options: object
    ) -> Iterator[Iterator[DynamoDbItem]]:
        """Yield each shard's items. Most shards have none, so their first pages are fetched concurrently."""
        options |= {"IndexName": BY_MONTH_INDEX, "ScanIndexForward": False}

        def start_query(key: str) -> Iterator[DynamoDbItem]:
            shard = items.query_items(
                self._clients, self._table_name, condition, {":key": key, **values}, **options
            )
            return chain(list(islice(shard, 1)), shard)

        with ThreadPoolExecutor(MAX_CONCURRENT_QUERIES) as pool:
            yield from pool.map(start_query, shard_keys, buffersize=MAX_CONCURRENT_QUERIES)

    def _query_by_prefix(self, table: TableRef, prefix: str, **options: object) -> Iterator[DynamoDbItem]:
        return items.query_by_prefix(self._clients, self._table_name, _build_pk(table), prefix, **options)

    def _compute_ttl(self, now: datetime) -> int:
        return int((now + self._retention).timestamp())


def _decode_incident(item: DynamoDbItem) -> Incident:
    return migrate_incident(items.decode_body(item, Incident))


def _merge_shards(shards: Iterable[Iterator[DynamoDbItem]]) -> Iterator[Incident]:
    return map(_decode_incident, heapq.merge(*shards, key=lambda item: item["id"]["S"], reverse=True))


def _build_incident_item(incident: Incident, expires: int | None) -> DynamoDbItem:
    """Build the item for `incident`.

    `body` is authoritative; other attributes are copies for queries and users.
    """
    return items.build_item(
        _build_pk(incident.table),
        f"INCIDENT#{incident.number:06}",
        id=incident.id,
        revision=incident.revision,
        month_shard=_build_month_shard(incident.id),
        followed_shard=str(items.compute_shard(incident.id)) if incident.is_tracked else None,
        account=incident.table.account,
        aws_region=incident.table.region,
        table_name=incident.table.name,
        team=incident.owner.team,
        stack_name=incident.owner.stack,
        incident_status=incident.status.value,
        severity=incident.severity and incident.severity.value,
        causes=list(incident.causes),
        headline=incident.headline,
        opened=items.format_timestamp(incident.opened),
        ended=items.format_timestamp(incident.ended),
        throttle_events=incident.throttling.events if incident.throttling else 0,
        body=items.encode_body(incident),
        expires=expires,
    )


def _build_pk(table: TableRef) -> str:
    return f"TABLE#{table.account}#{table.region}#{table.name}"


def _parse_pk(item: DynamoDbItem) -> TableRef:
    return TableRef(*item["pk"]["S"].split("#")[1:])


def _build_history_page_sk(incident: Incident) -> str:
    return f"HISTORY#{incident.number:06}#{incident.revision:09}#{incident.id}"


@lru_cache(maxsize=1)  # episodes that share one stored copy also share it in memory
def _decode_evidence(compressed: bytes) -> Evidence:
    return serialization.decode_evidence(gzip.decompress(compressed))[0]


def _build_evidence_prefix(incident: Incident, episode_number: int | None) -> str:
    if episode_number is None:
        return f"EVIDENCE#{incident.number:06}#"
    return f"EPISODE#{incident.number:06}#{episode_number:06}#"


def _build_month_shard(incident_id: str) -> str:
    return f"{incident_id[:6]}#{items.compute_shard(incident_id)}"


def _list_month_shards(start: datetime, end: datetime) -> list[str]:
    """Return the by-month index's keys for the months from `end` back to `start`."""
    first, last = (time.year * 12 + time.month - 1 for time in (start.astimezone(UTC), end.astimezone(UTC)))
    months = range(last, first - 1, -1)
    return [f"{month // 12}{month % 12 + 1:02}#{shard}" for month in months for shard in SHARDS]


def _build_mute_sk(mute: Mute) -> str:
    """Return a key under which a mute replaces only an earlier one of the same subject or the same alarm."""
    if mute.by_alarm and (mute.set_by or mute.scopes):
        scopes = sorted(f"{scope.index or ''}/{scope.direction}" for scope in mute.scopes)
        return f"MUTE#alarm#{sha256(msgspec.json.encode([mute.set_by, scopes])).hexdigest()[:16]}"
    return f"MUTE#{mute.incident_id or ('alarm' if mute.by_alarm else 'table')}"

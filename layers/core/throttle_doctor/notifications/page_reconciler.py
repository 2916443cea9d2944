"""Reconciles the pages that should be open with the requests that the bus has confirmed.

A trigger is part of its alert's event, which stays in the outbox until the bus confirms it. A page to close
has a message on `Channel.PAGER`, which cancels its unsent triggers and stays until the page is closed.
Deduplication keys are never reused, so the result does not depend on the order of these messages.
"""

from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

import msgspec
from msgspec.structs import replace

from throttle_doctor.model.messages import Channel, Message, PageDelivery
from throttle_doctor.notifications.publisher import Publisher
from throttle_doctor.notifications.render.event import PagerRequests, build_pager_field
from throttle_doctor.storage.outbox import Lease, Outbox

# EventBridge does not preserve order, so a resolve is repeated this long after the page's last trigger: once
# for an ordinary delay, and once after the 15 minutes for which pager.yaml retries a trigger.
RESOLVE_REPEAT_DELAYS = (timedelta(minutes=2), timedelta(minutes=20))


class PageReconciler:
    """Tracks page requests in `lease.state.pages`. Errors are added to `failures`."""

    def __init__(
        self,
        outbox: Outbox,
        publisher: Publisher,
        now: Callable[[], datetime],
        lease: Lease,
        failures: list[Exception],
    ) -> None:
        self._outbox, self._publisher, self._now, self._failures = outbox, publisher, now, failures
        self._deliveries = lease.state.pages

    # These are read after the events, so that they are at least as new.
    @cached_property
    def _resolve_messages(self) -> list[Message]:
        return list(self._outbox.iter_pending_messages(Channel.PAGER, self._failures))

    @cached_property
    def _closed_page_ids(self) -> set[str]:
        return {
            page_id for message in self._resolve_messages for page_id in _iter_page_ids(message, "resolve")
        }

    def has_required_trigger(self, event: Message) -> bool:
        return not self._closed_page_ids.issuperset(_iter_page_ids(event, "trigger"))

    def prepare_event(self, event: Message) -> Message:
        """Return `event` without triggers for closed pages, and record an attempt for its other triggers."""
        if not any(_iter_page_ids(event, "trigger")):
            return event
        event = _filter_requests(
            event, lambda page_id, action: action == "resolve" or page_id not in self._closed_page_ids
        )
        for page_id in _iter_page_ids(event, "trigger"):
            self._deliveries[page_id] = PageDelivery(triggered_at=self._now())
        return event

    def record_confirmation(self, message: Message) -> None:
        for page_id in _iter_page_ids(message, "resolve"):
            delivery, now = self._deliveries.get(page_id, PageDelivery()), self._now()
            # The absolute difference keeps a timestamp from a wrong clock from delaying the last resolve.
            is_final = (
                delivery.triggered_at is None or abs(now - delivery.triggered_at) >= RESOLVE_REPEAT_DELAYS[-1]
            )
            self._deliveries[page_id] = PageDelivery(None if is_final else delivery.triggered_at, now)

    def resolve_pages(self, deadline: datetime) -> list[Message]:
        """Send each resolve that is due, until `deadline`, and return the messages to delete."""
        for message in self._resolve_messages:
            due_message = _filter_requests(message, lambda page_id, _: self._is_resolve_due(page_id))
            if _decode_requests(due_message) and self._now() < deadline:
                try:
                    self._publisher.publish_message(due_message)
                except Exception as error:
                    self._failures.append(error)
                else:
                    self.record_confirmation(due_message)
        for page_id, delivery in list(self._deliveries.items()):
            is_recent = (
                delivery.triggered_at and abs(self._now() - delivery.triggered_at) < RESOLVE_REPEAT_DELAYS[-1]
            )
            if not (is_recent or page_id in self._closed_page_ids):
                del self._deliveries[page_id]  # or the item would grow with every page
        return self._list_completed_messages()

    def _is_resolve_due(self, page_id: str) -> bool:
        delivery = self._deliveries.get(page_id, PageDelivery())
        if delivery.resolved_at is None:
            return True
        if delivery.triggered_at is None:
            return False
        resolve_age, age = (abs(time - delivery.triggered_at) for time in (delivery.resolved_at, self._now()))
        return any(resolve_age < delay <= age for delay in RESOLVE_REPEAT_DELAYS)

    def _list_completed_messages(self) -> list[Message]:
        completed_messages = [
            message
            for message in self._resolve_messages
            if all(
                self._deliveries.get(page_id, PageDelivery()).is_closed
                for page_id in _iter_page_ids(message, "resolve")
            )
        ]
        if not completed_messages:
            return []
        # A message must outlast the triggers that it cancels.
        events = self._outbox.iter_pending_messages(Channel.EVENT, failures=[])
        unsent_page_ids = {page_id for event in events for page_id in _iter_page_ids(event, "trigger")}
        return [
            message
            for message in completed_messages
            if unsent_page_ids.isdisjoint(_iter_page_ids(message, "resolve"))
        ]


def _decode_requests(message: Message) -> PagerRequests:
    try:
        pager = msgspec.json.decode(message.body, type=dict[str, msgspec.Raw]).get("pager", b"null")
    except msgspec.DecodeError:  # the bus rejects such an event, which reports the error
        return {}
    requests: PagerRequests = (msgspec.json.decode(pager) or {}).get("requests", {})
    return requests


def _build_page_id(threshold: str, request: dict[str, Any]) -> str:
    return f"{request['dedup_key']}#{threshold}"


def _iter_page_ids(message: Message, action: str) -> Iterator[str]:
    for threshold, request in _decode_requests(message).items():
        if request["event_action"] == action:
            yield _build_page_id(threshold, request)


def _filter_requests(message: Message, should_keep: Callable[[str, str], bool]) -> Message:
    """Return `message` with the requests for whose page id and action `should_keep` returns true."""
    requests = {
        threshold: request
        for threshold, request in _decode_requests(message).items()
        if should_keep(_build_page_id(threshold, request), request["event_action"])
    }
    detail = msgspec.json.decode(message.body, type=dict[str, msgspec.Raw])
    return replace(
        message, body=msgspec.json.encode({**detail, "pager": build_pager_field(requests)}).decode()
    )

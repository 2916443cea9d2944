"""Sends one channel's pending messages, so that a failing message blocks no other incident or team."""

import time
from collections import deque
from collections.abc import Callable
from datetime import datetime

from msgspec.structs import replace

from throttle_doctor.logs import logger
from throttle_doctor.model.messages import SPOKE_UPDATE_DETAIL_TYPE, Channel, DeliveryState, Message
from throttle_doctor.notifications.ordering import assign_latest_teams, sort_by_priority
from throttle_doctor.notifications.page_reconciler import PageReconciler
from throttle_doctor.notifications.publisher import DeliveryUnconfirmedError, MessageRejectedError, Publisher
from throttle_doctor.notifications.rate_limits import (
    MAX_BURST_MESSAGES,
    MAX_INDIVIDUAL_MESSAGES,
    PUBLISH_INTERVAL_SECONDS,
    TOKENS_RESERVED_FOR_INCIDENTS,
    consume_token,
    count_available_tokens,
)
from throttle_doctor.notifications.render.digest import (
    build_digest,
    merge_thread_emails,
    take_digest_batch,
)
from throttle_doctor.notifications.render.stack_ref import StackRef
from throttle_doctor.notifications.threads import group_by_thread, is_awaiting_replicas, update_thread_members
from throttle_doctor.storage.outbox import Lease, Outbox

MessageGroup = list[Message]  # messages that are published as one


class MessageDispatcher:
    """Sends the outbox messages of `channel`.

    A failed message stays there, and its error is added to `failures`. The bus's channel needs `pages`.
    """

    def __init__(
        self,
        outbox: Outbox,
        publisher: Publisher,
        stack_ref: StackRef,
        now: Callable[[], datetime],
        lease: Lease,
        channel: Channel,
        failures: list[Exception],
        pages: PageReconciler | None = None,
    ) -> None:
        self._outbox = outbox
        self._publisher = publisher
        self._stack_ref = stack_ref
        self._now = now
        self._lease = lease
        self._channel = channel
        self._failures = failures
        self._pages = pages
        self._deliveries = lease.state.deliveries.setdefault(channel, {})
        self._unsent_messages: list[Message] = []

    def dispatch_messages(self, deadline: datetime) -> list[Message]:
        """Send the messages that are due, and return those to delete. No send starts after `deadline`."""
        pending_messages = sort_by_priority(
            assign_latest_teams(self._outbox.iter_pending_messages(self._channel, self._failures))
        )
        for key in self._deliveries.keys() - {message.key for message in pending_messages}:
            del self._deliveries[key]
        if self._channel not in self._publisher.channels:  # the channel was disabled after they were stored
            return pending_messages
        self._lease.state.thread_members = update_thread_members(
            self._lease.state.thread_members, pending_messages, self._now()
        )
        self._unsent_messages = [
            message for message in pending_messages if not self._get_delivery_state(message).is_sent
        ]

        due_messages = self._select_due_messages()
        groupable_messages = [
            message for message in due_messages if not self._get_delivery_state(message).is_rejected
        ]
        rejected_groups = [
            [message] for message in due_messages if self._get_delivery_state(message).is_rejected
        ]
        # Retry rejected messages first: each is dropped as outdated once a later message of its incident is
        # sent.
        self._send_groups(deque([*rejected_groups, *self._group_by_team(groupable_messages)]), deadline)
        return [message for message in pending_messages if self._get_delivery_state(message).is_sent]

    def _select_due_messages(self) -> list[Message]:
        """Return the messages that are not in backoff.

        A resolution waits for an alert that is, because it would supersede one that may never have arrived.
        """
        due_messages, waiting_incident_ids = [], set()
        for message in self._unsent_messages:
            if not self._get_delivery_state(message).is_due(self._channel, self._now()):
                waiting_incident_ids.add(message.incident_id)
            elif not (message.is_resolution and message.incident_id in waiting_incident_ids):
                due_messages.append(message)
        return due_messages

    def _group_by_team(self, messages: list[Message]) -> list[MessageGroup]:
        """Group messages under each rate limit key.

        Groups are ordered by their first message, which preserves the round-robin order of teams.
        """
        messages_by_key: dict[str, list[Message]] = {}
        for message in messages:
            messages_by_key.setdefault(message.rate_limit_key, []).append(message)
        indexes = {message.key: index for index, message in enumerate(messages)}
        groups = (
            group
            for team_messages in messages_by_key.values()
            for group in self._group_within_rate_limit(team_messages)
        )
        return sorted(groups, key=lambda group: indexes[group[0].key])

    def _group_within_rate_limit(self, messages: list[Message]) -> list[MessageGroup]:
        individual_groups = [[message] for message in messages]
        if self._channel is Channel.EVENT:
            return individual_groups
        if self._channel is Channel.EMAIL:  # unlike chat, email has no native threads
            thread_groups = group_by_thread(messages, self._lease.state.thread_members)
            individual_groups = [
                group for group in thread_groups if not is_awaiting_replicas(group, self._now())
            ]
        available_tokens = self._count_available_tokens(messages[0])
        if all(message.detail_type == SPOKE_UPDATE_DETAIL_TYPE for message in messages):
            available_tokens -= TOKENS_RESERVED_FOR_INCIDENTS
        if len(individual_groups) <= min(available_tokens, MAX_INDIVIDUAL_MESSAGES):
            return individual_groups
        digests: list[MessageGroup] = []
        while messages and len(digests) < available_tokens:
            digests.append(take_digest_batch(messages))
            messages = messages[len(digests[-1]) :]
        return digests

    def _send_groups(self, groups: deque[MessageGroup], deadline: datetime) -> None:
        blocked_incident_ids: set[str] = set()  # so that a failed alert cannot arrive after its own recovery
        while groups and self._now() <= deadline:
            group = groups.popleft()
            incident_ids = {message.incident_id for message in group}
            if incident_ids & blocked_incident_ids or not self._count_available_tokens(group[0]):
                blocked_incident_ids |= incident_ids
                continue
            try:
                self._send_group(group)
            except MessageRejectedError as error:
                if midpoint := len(group) // 2:  # bisect to isolate the rejected message and send the rest
                    groups.extendleft([group[midpoint:], group[:midpoint]])
                else:
                    self._deliveries[group[0].key] = DeliveryState(is_rejected=True)
                    self._failures.append(error)
            except Exception as error:
                blocked_incident_ids |= incident_ids
                self._failures.append(error)

    def _send_group(self, group: MessageGroup) -> None:
        # It was rejected earlier, and a later message has just superseded it.
        if group[0] not in self._unsent_messages:
            return
        previous_deliveries = {message.key: self._get_delivery_state(message) for message in group}
        self._deliveries.update(
            {key: delivery.record_attempt(self._now()) for key, delivery in previous_deliveries.items()}
        )
        try:
            message = self._pages.prepare_event(group[0]) if self._pages else self._combine_messages(group)
            self._outbox.save_lease(self._lease)  # save first, because a write after publishing may fail
            self._publish_message(message)
        except DeliveryUnconfirmedError:  # it may have been delivered, so the attempt counts
            raise
        except Exception:
            self._deliveries.update(previous_deliveries)
            raise
        # Also delete the incidents' older messages: one that was rejected earlier is now outdated, unless
        # it has a trigger that is still required.
        newest_revisions = {message.incident_id: message.revision for message in group}
        completed_messages = [
            message
            for message in self._unsent_messages
            if message.revision <= newest_revisions.get(message.incident_id, -1)
            and (message in group or not (self._pages and self._pages.has_required_trigger(message)))
        ]
        self._unsent_messages = [
            message for message in self._unsent_messages if message not in completed_messages
        ]
        self._deliveries.update({message.key: DeliveryState(is_sent=True) for message in completed_messages})

    def _combine_messages(self, group: MessageGroup) -> Message:
        members, first_message = self._lease.state.thread_members, group[0]
        is_single_thread = first_message.incident_id in members and len(group_by_thread(group, members)) == 1
        if is_single_thread and self._channel is Channel.EMAIL:
            return merge_thread_emails(group, members)
        if len(group) > 1:
            return build_digest(group, self._stack_ref)
        if is_single_thread and self._channel is Channel.CHAT:
            return replace(first_message, thread_id=members[first_message.incident_id].thread_id)
        return first_message

    def _publish_message(self, message: Message) -> None:
        self._publisher.publish_message(message)
        if self._pages:
            self._pages.record_confirmation(message)
        if self._channel is not Channel.EVENT:
            self._apply_rate_limit(message)
        logger.info("Message sent", channel=self._channel, subject=message.subject)

    def _apply_rate_limit(self, message: Message) -> None:
        rate_limits, now = self._lease.rate_limits, self._now()
        for key, refilled_at in list(rate_limits.items()):
            if count_available_tokens(refilled_at, now) == MAX_BURST_MESSAGES:
                del rate_limits[key]  # drop full buckets, or the item would grow with every team
        rate_limits[message.rate_limit_key] = consume_token(rate_limits.get(message.rate_limit_key), now)
        time.sleep(PUBLISH_INTERVAL_SECONDS)  # while holding the lease, so that the next sender waits too

    def _get_delivery_state(self, message: Message) -> DeliveryState:
        return self._deliveries.get(message.key, DeliveryState())

    def _count_available_tokens(self, message: Message) -> int:
        return count_available_tokens(self._lease.rate_limits.get(message.rate_limit_key), self._now())

"""The notify function: sends the messages in the outbox.

The table's stream and a schedule invoke it, and it ignores their payloads. A message is deleted only after it
is sent, so the next invocation retries any that failed or were rate limited.
"""

import time
from collections.abc import Iterator
from datetime import timedelta

from aws_lambda_powertools.utilities.typing import LambdaContext

from throttle_doctor.handlers.context import AppContext, get_app_context
from throttle_doctor.logs import logger
from throttle_doctor.model.messages import BUS_CHANNELS, Channel, Message
from throttle_doctor.notifications.dispatcher import MessageDispatcher
from throttle_doctor.notifications.page_reconciler import PageReconciler
from throttle_doctor.storage.outbox import Lease

MAX_LEASE_ATTEMPTS = 20
LEASE_RETRY_DELAY_SECONDS = 0.5
MAX_LEASE_WAIT = timedelta(seconds=MAX_LEASE_ATTEMPTS * LEASE_RETRY_DELAY_SECONDS)

# A call whose every attempt times out takes at least this long, so a channel that hangs costs one call.
MAX_CHANNEL_TIME = timedelta(seconds=30)
# A timeout between publishing a message and deleting it would send it twice.
MIN_REMAINING_LEASE_TIME = timedelta(seconds=30)


@logger.inject_lambda_context(clear_state=True)
def handler(_event: object, context: LambdaContext) -> None:
    app = get_app_context()
    for _ in range(MAX_LEASE_ATTEMPTS):
        if app.outbox.is_empty():
            return
        # The lease expires at this invocation's timeout, so two invocations never send concurrently.
        now = app.now()
        expires_at = now + timedelta(milliseconds=context.get_remaining_time_in_millis())
        if lease := app.outbox.acquire_lease(now, expires_at):
            _dispatch_all_channels(app, lease)
            return
        time.sleep(LEASE_RETRY_DELAY_SECONDS)
    logger.info("Lease is held by another invocation")


def _dispatch_all_channels(app: AppContext, lease: Lease) -> None:
    """Dispatch the bus first, because it carries the pages, and then each topic."""
    failures: list[Exception] = []
    completed_messages: dict[tuple[Channel, str], Message] = {}

    def dispatch_channel(channel: Channel) -> bool:
        """Return whether `channel` was dispatched without a failure."""
        failure_count = len(failures)
        try:
            for message in _send_channel_messages(app, lease, channel, failures):
                completed_messages[message.channel, message.key] = message
        except Exception as error:
            failures.append(error)
        return len(failures) == failure_count

    try:
        is_bus_working = dispatch_channel(Channel.EVENT)
        for channel in (channel for channel in Channel if channel not in BUS_CHANNELS):
            started_at = app.now()
            dispatch_channel(channel)
            # The invocation for a new page may have stopped waiting for the lease.
            if is_bus_working and app.now() - started_at >= MAX_LEASE_WAIT:
                is_bus_working = dispatch_channel(Channel.EVENT)
        # Delete last, so that a deletion that hangs uses no channel's time.
        app.outbox.delete_messages(completed_messages.values())
    except Exception as error:
        failures.append(error)
    finally:
        app.outbox.release_lease(lease)
    for failure in failures:
        logger.error("Message failed and remains in the outbox", exc_info=failure)
    if failures:
        raise failures[0]  # so that the health alarm fires


def _send_channel_messages(
    app: AppContext, lease: Lease, channel: Channel, failures: list[Exception]
) -> Iterator[Message]:
    """Send the messages of `channel` within its own deadline, and yield those to delete."""
    deadline = min(app.now() + MAX_CHANNEL_TIME, lease.expires_at - MIN_REMAINING_LEASE_TIME)
    is_bus = channel is Channel.EVENT
    pages = PageReconciler(app.outbox, app.publisher, app.now, lease, failures) if is_bus else None
    yield from MessageDispatcher(
        app.outbox, app.publisher, app.settings.stack_ref, app.now, lease, channel, failures, pages
    ).dispatch_messages(deadline)
    if pages:
        yield from pages.resolve_pages(deadline)

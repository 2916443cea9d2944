"""The token bucket that limits each team's messages, beyond which they are sent as digests."""

import math
from datetime import datetime, timedelta

# A token bucket for each team: MAX_BURST_MESSAGES at once, then one for each TOKEN_REFILL_INTERVAL. That
# allows 20 messages in the first 28 minutes.
MAX_BURST_MESSAGES = 6
TOKEN_REFILL_INTERVAL = timedelta(minutes=2)
MAX_INDIVIDUAL_MESSAGES = 3

# SNS suspends an email subscription that receives more than 10 messages per second, and an unfiltered one
# receives every team's. Under 7 per second leaves headroom for uneven delivery.
PUBLISH_INTERVAL_SECONDS = 0.15

# Spoke notifications cannot use these tokens, so that losing many spokes does not delay a table's alert.
TOKENS_RESERVED_FOR_INCIDENTS = 3


def count_available_tokens(refilled_at: datetime | None, now: datetime) -> int:
    """Return how many messages may be sent at `now`. `refilled_at` is when the token bucket is full again."""
    return max(
        0, MAX_BURST_MESSAGES - math.ceil(_compute_refill_time(refilled_at, now) / TOKEN_REFILL_INTERVAL)
    )


def consume_token(refilled_at: datetime | None, now: datetime) -> datetime:
    """Return the new `refilled_at` after one message is sent at `now`."""
    return now + _compute_refill_time(refilled_at, now) + TOKEN_REFILL_INTERVAL


def _compute_refill_time(refilled_at: datetime | None, now: datetime) -> timedelta:
    """Return the time until the token bucket is full.

    A value far above what one burst can cause came from a wrong clock, and is treated as zero.
    """
    refill_time = max(refilled_at or now, now) - now
    return refill_time if refill_time <= 2 * MAX_BURST_MESSAGES * TOKEN_REFILL_INTERVAL else timedelta()

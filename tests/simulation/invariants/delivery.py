"""Stack-wide delivery invariants. Each yields (resource name or None, minute, description)."""

import math
from collections import defaultdict
from itertools import groupby
from operator import itemgetter

from tests.simulation.faults import DUPLICATE_MESSAGE_FAULTS, SPOKE_SWEEP_FAULTS, filter_faults
from tests.simulation.notifications import get_email_teams
from tests.simulation.plan import FaultType, to_run_minute

EMAIL_BURST_SIZE, MINUTES_PER_EMAIL = 6, 2  # as documented in docs/incidents.md
MAX_EMAILS_PER_SECOND = 10  # above this rate, SNS suspends the subscription
MAX_COPIES = 3  # after this many attempts, an unconfirmed message is retried hourly


def check_no_crashes(run):
    for minute, trace in run.crashes[:1]:
        yield None, minute, trace


def check_outbox_is_empty(run):
    if unsent_keys := [sk for pk, sk in run.deployment.table.items if pk.startswith("OUTBOX#")]:
        yield None, run.plan.minutes, f"the outbox still contains {', '.join(unsent_keys)}"


def check_team_rate_limit(run):
    """Check each team's email rate.

    Emails are exempt while the clock is ahead, or while sends go unrecorded, which `check_duplicate_limit`
    covers.
    """
    exempt_ranges = [
        fault.minutes
        for fault in run.plan.faults
        if fault.fault_type in {*DUPLICATE_MESSAGE_FAULTS, FaultType.CLOCK_AHEAD}
    ]
    refill_minutes = defaultdict(lambda: -math.inf)
    for time, email in run.deployment.emails:
        minute, teams = to_run_minute(time), get_email_teams(email)
        if not any(int(minute) in minutes for minutes in exempt_ranges):
            refill_minutes[teams] = max(refill_minutes[teams], minute) + MINUTES_PER_EMAIL
        if round(refill_minutes[teams] - minute, 1) > EMAIL_BURST_SIZE * MINUTES_PER_EMAIL:
            yield None, minute, f"emails to {', '.join(teams)} exceed the rate limit"
            return


def check_subscription_rate_limit(run):
    times = [time for time, _ in run.deployment.emails]
    for first, last in zip(times, times[MAX_EMAILS_PER_SECOND:], strict=False):
        if last - first <= 1:
            yield None, to_run_minute(last), f"more than {MAX_EMAILS_PER_SECOND} emails in one second"


def check_duplicate_limit(run):
    """Check the number of consecutive identical messages about each table or spoke.

    An unconfirmed event is repeated every minute, so events have a limit only in a run without such faults.
    """
    may_duplicate = any(fault.fault_type in DUPLICATE_MESSAGE_FAULTS for fault in run.plan.faults)
    threads = defaultdict(list)
    for time, email in run.deployment.emails:
        thread_key = [email["MessageAttributes"].get(name) for name in ("account", "table", "team")]
        threads[repr(thread_key)].append((f"{email['Subject']}\n{email['Message']}", time))
    for time, entry in run.deployment.events:
        # A resolve without a message is always repeated.
        if entry["Source"] == "throttle-doctor" and not may_duplicate:
            threads[entry["Detail"]].append((entry["Detail"], time))
    max_copies = MAX_COPIES if may_duplicate else 1
    for thread in threads.values():
        for body, copies in groupby(thread, key=itemgetter(0)):
            if len(times := [time for _, time in copies]) > max_copies:
                yield None, to_run_minute(times[max_copies]), f"{len(times)} copies of {body[:100]!r}"


def check_no_false_spoke_alerts(run):
    for headline in run.headlines:
        is_reported = headline.resource_name in run.plan.spokes and not headline.is_resolution
        faults = filter_faults(run.plan.faults, SPOKE_SWEEP_FAULTS, headline.resource_name)
        if is_reported and not any(fault.minutes.start < headline.minute for fault in faults):
            yield headline.resource_name, headline.minute, headline.summary

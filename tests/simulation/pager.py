"""Delivers a run's events to PagerDuty through pager.yaml, with random delays that reorder them."""

import json
import math
import random
from dataclasses import dataclass
from functools import cache
from operator import itemgetter

from tests.simulation.plan import to_run_minute
from tests.support.fake_eventbridge import resolve_json_path
from tests.support.stack_template import Template

THRESHOLDS = "medium", "high"

# Most events are delivered within seconds. The others need a retry.
MAX_DELAY_SECONDS, MAX_RETRY_DELAY_SECONDS, RETRY_PROBABILITY = 5, 45, 0.1


@dataclass
class Page:
    """A PagerDuty alert. It is acknowledged at once, so later triggers with its key wake nobody."""

    table: str
    dedup_key: str
    opened_minute: float
    resolved_minute: float = math.inf

    def is_open_at(self, minute):
        return self.opened_minute <= minute < self.resolved_minute


def deliver_pages(events, threshold, seed):
    """Return the pages that `events` open in a pager stack whose `MinSeverity` is `threshold`."""
    rng, template, deliveries = random.Random(seed), _load_pager(threshold), []
    for time, entry in events:
        event = {
            "source": entry["Source"],
            "detail-type": entry["DetailType"],
            "detail": json.loads(entry["Detail"]),
        }
        for rule in template.find_matching_rules(event, entry["EventBusName"]):
            [target] = template.get_properties(rule)["Targets"]
            max_delay = MAX_RETRY_DELAY_SECONDS if rng.random() < RETRY_PROBABILITY else MAX_DELAY_SECONDS
            minute = to_run_minute(time + rng.uniform(0, max_delay))
            deliveries.append((minute, resolve_json_path(target["InputPath"], event)))

    pages, open_pages = [], {}
    for minute, request in sorted(deliveries, key=itemgetter(0)):
        key = request["dedup_key"]
        if request["event_action"] == "trigger" and key not in open_pages:
            pages.append(open_pages.setdefault(key, Page(request["payload"]["component"], key, minute)))
        elif request["event_action"] == "resolve" and key in open_pages:
            open_pages.pop(key).resolved_minute = minute
    return pages


@cache
def _load_pager(threshold):
    return Template("pager.yaml", MinSeverity=threshold)

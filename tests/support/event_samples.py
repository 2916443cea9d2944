"""Loads the sample events in events/, with optional overrides."""

import json

from tests.support.paths import ROOT
from throttle_doctor.model.table import TableRef
from throttle_doctor.triggers.parse import parse_event

EVENTS = ROOT / "events"
ACCOUNT, OTHER_ACCOUNT, REGION = "111122223333", "444455556666", "eu-west-1"
ORDERS = TableRef(ACCOUNT, REGION, "orders")
ORDERS_ARN = f"arn:aws:dynamodb:{REGION}:{ACCOUNT}:table/orders"


def load_event(name, changes=None):
    """Load events/`name`.json. `changes` maps a dotted path to its new value."""
    event = json.loads((EVENTS / f"{name}.json").read_text())
    for path, value in (changes or {}).items():
        *parents, last = (int(step) if step.isdigit() else step for step in path.split("."))
        container = event
        for step in parents:
            container = container[step]
        container[last] = value
    return event


def list_event_names(directory):
    return sorted(
        str(path.relative_to(EVENTS).with_suffix("")) for path in (EVENTS / directory).glob("*.json")
    )


def parse_table_names(event):
    return [trigger.table.name for trigger in parse_event(event)]

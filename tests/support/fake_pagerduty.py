"""A loopback fake of PagerDuty's Events API v2, which enforces the rules that PagerDuty publishes.

Sources: "Send an Alert Event", the API's overview and its OpenAPI description, and "Dynamic Notifications".
"""

import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

ROUTING_KEY = "0123456789abcdef0123456789abcdef"
MAX_REQUEST_BYTES = 512_000
SEVERITIES = ("info", "warning", "error", "critical")


class Payload(Struct, forbid_unknown_fields=True, rename={"class_": "class"}):
    summary: Annotated[str, Meta(min_length=1, max_length=1024)]
    source: Annotated[str, Meta(min_length=1)]
    severity: Literal[SEVERITIES]
    timestamp: Annotated[datetime, Meta(tz=True)] = None  # optional, but not nullable
    component: str = ""
    group: str = ""
    class_: str = ""
    custom_details: dict[str, Any] = {}


class Link(Struct, forbid_unknown_fields=True):
    href: str
    text: str = ""


class Event(Struct, forbid_unknown_fields=True):
    routing_key: Annotated[str, Meta(min_length=32, max_length=32)]
    event_action: Literal["trigger", "acknowledge", "resolve"]
    dedup_key: Annotated[str, Meta(max_length=255)] = ""
    payload: Payload = None
    client: str = ""
    client_url: str = ""
    links: list[Link] = []

    def __post_init__(self):
        if not (self.payload if self.event_action == "trigger" else self.dedup_key):
            raise ValueError("a trigger needs a payload, and any other event a dedup_key")


@dataclass
class Alert:
    key: tuple[str, str]  # routing key and deduplication key; an event must match both
    triggers: list[Payload] = field(default_factory=list)
    is_open: bool = True

    @property
    def severity(self):
        """The highest severity of any trigger: PagerDuty never lowers it."""
        return max((payload.severity for payload in self.triggers), key=SEVERITIES.index)


class FakePagerDuty(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/v2/enqueue"
        self.requests = []  # the headers and body of every request, accepted or not
        self.accepted_events = []
        self.alerts = []
        self.inject_fault = lambda event: None  # may return an HTTP status to respond with instead

    @property
    def actions(self):
        return [event.event_action for event in self.accepted_events]

    def enqueue_event(self, body):
        if len(body) > MAX_REQUEST_BYTES:
            return 400, {"status": "invalid event", "errors": ["too large"]}
        try:
            event = msgspec.json.decode(body, type=Event)
        except msgspec.DecodeError as error:
            return 400, {"status": "invalid event", "errors": [str(error)]}
        if status := self.inject_fault(event):
            return status, {}
        self._apply_event(event)
        return 202, {"status": "success", "message": "Event processed", "dedup_key": event.dedup_key}

    def _apply_event(self, event):
        self.accepted_events.append(event)
        key = event.routing_key, event.dedup_key or f"generated-{len(self.accepted_events)}"
        alert = next((alert for alert in self.alerts if alert.is_open and alert.key == key), None)
        if event.event_action == "trigger":
            if alert is None:  # even if one with this key has been resolved
                self.alerts.append(alert := Alert(key))
            alert.triggers.append(event.payload)
        elif event.event_action == "resolve" and alert:
            alert.is_open = False


class _RequestHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests.append((self.headers, body))
        is_webhook = self.path != "/v2/enqueue"
        status, response = (202, {}) if is_webhook else self.server.enqueue_event(body)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(response).encode())

    def log_message(self, *_):
        pass


@contextmanager
def serve_pagerduty():
    with FakePagerDuty() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()

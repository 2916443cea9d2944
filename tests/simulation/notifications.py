"""Parses the emails and EventBridge events that a run delivered."""

import json
import re
from typing import NamedTuple

from tests.simulation.plan import to_run_minute
from throttle_doctor.model.table import CapacityScope

_TITLE_PATTERN = re.compile(
    r"\[(?P<label>\w+)\] (?:account (?P<account>\d+)|(?P<table>[\w.-]+))[^:]*: (?P<summary>.*)"
)

RESOLUTION_LABELS = ("recovered", "eased", "closed")


class EmailHeadline(NamedTuple):
    """An email's subject, or one line of a digest."""

    minute: float
    resource_name: str  # table name or spoke account ID
    label: str
    summary: str
    teams: tuple[str, ...]  # the teams whose subscriptions received it

    @property
    def is_access_notification(self):
        return "be examined" in self.summary

    def is_high_alert_for(self, _scope):
        """Return whether this is a high-severity alert.

        `_scope` is ignored: a headline names at most one scope, but the message may cover more.
        """
        return self.label == "high" and not self.is_access_notification

    @property
    def is_resolution(self):
        return self.label in RESOLUTION_LABELS


class IncidentEvent(NamedTuple):
    minute: float
    detail: dict

    @property
    def incident(self):
        return self.detail["incident"]

    @property
    def is_access_notification(self):
        return self.detail["change"] in ("unexamined", "examined")

    def is_high_alert_for(self, scope):
        high_scopes = [
            CapacityScope(finding["index"], finding["direction"])
            for finding in self.detail["findings"]
            if finding["severity"] == "high"
        ]
        return scope in high_scopes and not self.is_resolution

    @property
    def is_resolution(self):
        change = self.detail["change"]
        return change in RESOLUTION_LABELS or (change == "examined" and self.incident["status"] != "open")


def parse_headlines(emails):
    headlines = []
    for time, email in emails:
        titles = [email["Subject"]]
        if "] Digest of " in email["Subject"]:
            listing = email["Message"].split("\n\n")[1]
            titles = [line.removeprefix("- ") for line in listing.splitlines() if line.startswith("- ")]
        for title in map(_TITLE_PATTERN.fullmatch, titles):
            resource_name = title["table"] or title["account"]
            headlines.append(
                EmailHeadline(
                    to_run_minute(time),
                    resource_name,
                    title["label"],
                    title["summary"],
                    get_email_teams(email),
                )
            )
    return headlines


def get_email_teams(email):
    team = email["MessageAttributes"]["team"]
    is_list = team["DataType"] == "String.Array"
    return tuple(json.loads(team["StringValue"]) if is_list else [team["StringValue"]])


def parse_incident_events(events):
    return [
        IncidentEvent(to_run_minute(time), json.loads(entry["Detail"]))
        for time, entry in events
        if (entry["Source"], entry["DetailType"]) == ("throttle-doctor", "Incident Update")
    ]

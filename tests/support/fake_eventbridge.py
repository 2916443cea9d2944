"""Simulates pager.yaml on a virtual clock, following AWS's documented behaviour. moto matches event patterns.

The rest is modelled here, because moto posts no body to an API destination and no emulator retries.
"""

import json
from functools import reduce
from http.client import HTTPConnection
from sched import scheduler
from urllib.parse import urlsplit

from tests.support.stack_template import Template

RETRYABLE_STATUS_CODES = {401, 407, 409, 429, *range(500, 600)}
MAX_BACKOFF_SECONDS = 300  # AWS documents a backoff, but no maximum


class FakeEventBridge:
    def __init__(self, path="pager.yaml", **parameters):
        self.template = Template(path, **parameters)
        self.now = 0.0
        self.dead_letters = []
        self._scheduler = scheduler(lambda: self.now, self._advance_clock)

    def process_entries(self, entries):
        """Put each of `entries` at its `Time`, and run until no scheduled action remains."""
        for entry in entries:
            detail = json.loads(entry["Detail"])
            self._scheduler.enterabs(
                entry["Time"].timestamp(), 0, self._put_event, [entry | {"Detail": detail}]
            )
        self._scheduler.run()
        return self

    def _advance_clock(self, seconds):
        self.now += seconds

    def _put_event(self, entry):
        event = {"source": entry["Source"], "detail-type": entry["DetailType"], "detail": entry["Detail"]}
        for rule in self.template.find_matching_rules(event, entry["EventBusName"]):
            for target in self.template.get_properties(rule)["Targets"]:
                self._deliver_to_target(target, resolve_json_path(target["InputPath"], event), self.now)

    def _deliver_to_target(self, target, body, first_attempt_at, retry_count=0):
        status = self._post_to_destination(body)
        if status < 300:
            return
        delay_seconds, policy = min(2**retry_count, MAX_BACKOFF_SECONDS), target["RetryPolicy"]
        is_within_max_age = self.now + delay_seconds - first_attempt_at <= policy["MaximumEventAgeInSeconds"]
        if (
            status in RETRYABLE_STATUS_CODES
            and is_within_max_age
            and retry_count < policy["MaximumRetryAttempts"]
        ):
            self._scheduler.enter(
                delay_seconds, 0, self._deliver_to_target, [target, body, first_attempt_at, retry_count + 1]
            )
        else:
            self.dead_letters.append((target["DeadLetterConfig"]["Arn"], body))

    def _post_to_destination(self, body):
        destination = self.template.get_properties("Destination")
        auth = self.template.get_properties("Connection")["AuthParameters"]
        header = auth["ApiKeyAuthParameters"]
        body_parameters = auth.get("InvocationHttpParameters", {}).get("BodyParameters", [])
        url = urlsplit(destination["InvocationEndpoint"])
        assert url.hostname == "127.0.0.1"
        connection = HTTPConnection(url.netloc, timeout=5)
        try:
            connection.request(
                destination["HttpMethod"],
                url.path,
                json.dumps(body | {parameter["Key"]: parameter["Value"] for parameter in body_parameters}),
                {header["ApiKeyName"]: header["ApiKeyValue"]},
            )
            with connection.getresponse() as response:
                response.read()
                return response.status
        finally:
            connection.close()


def resolve_json_path(path, document):
    return reduce(dict.__getitem__, path.split(".")[1:], document)

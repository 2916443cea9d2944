"""A fake work queue with its Lambda event source mapping.

Messages are delivered in the order in which they become visible, so nothing relies on SQS fair queuing.
"""

from dataclasses import dataclass
from itertools import count

from throttle_doctor.demo.account.responses import build_client_error

MAX_DELAY_SECONDS = 900
POLL_INTERVAL_SECONDS = 0.1
DUPLICATE_DELAY_SECONDS = 0.12  # so that a duplicate reaches another worker and races the original


@dataclass
class _QueueMessage:
    body: str
    sent_at: float
    visible_at: float = 0
    receive_count: int = 0


class FakeQueue:
    def __init__(self, clock, properties, mapping, function):
        self._clock, self._function = clock, function
        self._visibility_timeout = properties["VisibilityTimeout"]
        self._max_receive_count = properties["RedrivePolicy"]["maxReceiveCount"]
        self._batch_size = mapping["BatchSize"]
        self._idle_worker_count = int(mapping["ScalingConfig"]["MaximumConcurrency"])
        self._messages, self._ids = {}, map(str, count())
        self.should_duplicate = lambda: False

    def enqueue_message(self, body, delay=0):
        for seconds in (delay, delay + DUPLICATE_DELAY_SECONDS) if self.should_duplicate() else (delay,):
            message = self._messages[next(self._ids)] = _QueueMessage(body, self._clock.now)
            self._set_visibility_timeout(message, seconds)

    def send_message(self, params):
        if params.get("DelaySeconds", 0) > MAX_DELAY_SECONDS:
            raise build_client_error("InvalidParameterValue", "SendMessage")
        self.enqueue_message(params["MessageBody"], params.get("DelaySeconds", 0))
        return {}

    def send_message_batch(self, params):
        for entry in params["Entries"]:
            self.send_message(entry)
        return {"Successful": [{"Id": entry["Id"]} for entry in params["Entries"]]}

    def change_message_visibility(self, params):
        self._set_visibility_timeout(self._messages[params["ReceiptHandle"]], params["VisibilityTimeout"])
        return {}

    def _set_visibility_timeout(self, message, seconds):
        message.visible_at = self._clock.now + seconds
        self._clock.schedule_after(seconds + POLL_INTERVAL_SECONDS, self._poll_messages)

    def _poll_messages(self):
        while (
            self._idle_worker_count and self._clock.now < self._clock.end and (batch := self._receive_batch())
        ):
            self._idle_worker_count -= 1
            self._function.invoke(
                {"Records": batch}, lambda response, batch=batch: self._finish_batch(batch, response)
            )

    def _receive_batch(self):
        batch = []
        for message_id, message in sorted(self._messages.items(), key=lambda entry: entry[1].visible_at):
            if len(batch) == self._batch_size or message.visible_at > self._clock.now:
                break
            if message.receive_count == self._max_receive_count:
                del self._messages[message_id]  # dead-lettered, and never redriven
                continue
            message.receive_count += 1
            self._set_visibility_timeout(message, self._visibility_timeout)
            batch.append(_build_record(message_id, message))
        return batch

    def _finish_batch(self, batch, response):
        """Delete the messages that succeeded. If `response` is None, the whole batch failed."""
        for record in batch if response else ():
            if {"itemIdentifier": record["messageId"]} not in response["batchItemFailures"]:
                del self._messages[record["messageId"]]
        self._idle_worker_count += 1
        self._clock.schedule_after(POLL_INTERVAL_SECONDS, self._poll_messages)


def _build_record(message_id, message):
    return {
        "eventSource": "aws:sqs",
        "messageId": message_id,
        "receiptHandle": message_id,
        "body": message.body,
        "attributes": {
            "ApproximateReceiveCount": str(message.receive_count),
            "SentTimestamp": str(round(1_000 * message.sent_at)),
        },
    }

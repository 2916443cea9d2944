"""Publishes messages to SNS and events to EventBridge."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING
from urllib.parse import quote

from botocore.exceptions import ClientError, HTTPClientError

from throttle_doctor.aws.clients import Clients, get_error_code
from throttle_doctor.errors import SourceFailed
from throttle_doctor.logs import logger
from throttle_doctor.model.messages import BUS_CHANNELS, Channel, Message
from throttle_doctor.notifications.render import chat
from throttle_doctor.notifications.render.truncation import build_ascii_fallback

if TYPE_CHECKING:
    from types_boto3_sns.type_defs import MessageAttributeValueTypeDef

EVENT_SOURCE = "throttle-doctor"
PAGER_EVENT_SOURCE = "throttle-doctor.pager"  # its events have only `at`, `teams` and `pager`

_INVALID_MESSAGE_ERROR_CODES = ("InvalidParameter", "ParameterValueInvalid", "ValidationException")
_INVALID_EVENT_ERROR_CODES = ("InvalidArgument", "MalformedDetail")

# A team name is an arbitrary tag value. SNS rejects control characters and surrogate pairs in an attribute,
# and its filter policies need quotation marks and backslashes escaped twice.
_UNSAFE_ATTRIBUTE_CHARACTER_PATTERN = re.compile(r'["\\\x00-\x1f\x7f-\x9f\ufffe-\U0010ffff]')


class MessageRejectedError(SourceFailed):
    """The service rejected the message for its content. The channel would accept other messages."""


class DeliveryUnconfirmedError(SourceFailed):
    """The request was sent but no response arrived, so the message may have been delivered."""


@contextmanager
def _detect_unconfirmed_delivery(service: str) -> Iterator[None]:
    try:
        yield
    except HTTPClientError as error:  # excludes failures to connect
        raise DeliveryUnconfirmedError(f"{service} sent no response ({get_error_code(error)}).") from error


class Publisher:
    def __init__(self, clients: Clients, topic_arns: Mapping[Channel, str], bus_name: str) -> None:
        self._clients, self._topic_arns, self._bus_name = clients, topic_arns, bus_name
        self.channels = (*topic_arns, Channel.EVENT)

    def publish_message(self, message: Message) -> None:
        if message.channel in BUS_CHANNELS:
            self._publish_to_bus(message)
            return
        try:
            self._publish_to_topic(message)
        except MessageRejectedError:
            logger.exception("Message rejected; retrying as ASCII")
            self._publish_to_topic(build_ascii_fallback(message))

    @_detect_unconfirmed_delivery("SNS")
    def _publish_to_topic(self, message: Message) -> None:
        attributes = {
            name: _build_message_attribute(values) for name, values in message.attributes.items() if values
        }
        try:
            self._clients.sns.publish(
                TopicArn=self._topic_arns[message.channel],
                Subject=message.subject,
                Message=chat.encode_notification(message)
                if message.channel is Channel.CHAT
                else message.body,
                MessageAttributes=attributes,
            )
        except ClientError as error:
            if get_error_code(error) in _INVALID_MESSAGE_ERROR_CODES:
                raise MessageRejectedError(f"SNS rejected a message ({get_error_code(error)}).") from error
            raise

    @_detect_unconfirmed_delivery("EventBridge")
    def _publish_to_bus(self, message: Message) -> None:
        response = self._clients.events.put_events(
            Entries=[
                {
                    "EventBusName": self._bus_name,
                    "Source": PAGER_EVENT_SOURCE if message.channel is Channel.PAGER else EVENT_SOURCE,
                    "DetailType": message.detail_type,
                    "Detail": message.body,
                }
            ]
        )
        if response["FailedEntryCount"]:  # the call succeeds even if its entry fails
            code = response["Entries"][0].get("ErrorCode")
            error_class = MessageRejectedError if code in _INVALID_EVENT_ERROR_CODES else SourceFailed
            raise error_class(f"EventBridge rejected an event ({code}).")


def _build_message_attribute(values: tuple[str, ...]) -> MessageAttributeValueTypeDef:
    """Build an SNS message attribute. A subscription filter matches an array if it matches any element."""
    escaped_values = [
        _UNSAFE_ATTRIBUTE_CHARACTER_PATTERN.sub(lambda match: quote(match[0]), value) for value in values
    ]
    if len(escaped_values) == 1:
        return {"DataType": "String", "StringValue": escaped_values[0]}
    return {"DataType": "String.Array", "StringValue": json.dumps(escaped_values, ensure_ascii=False)}

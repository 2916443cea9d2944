"""Deletes a selftest's resources and the incident that the stack stored. Cleanup ignores interrupts."""

import json
import shlex
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import timedelta

from throttle_doctor.aws.clients import AWS_ERRORS, describe_error, is_access_denied
from throttle_doctor.formatting import format_duration
from throttle_doctor.model.messages import Channel
from throttle_doctor.selftest.clock import Clock
from throttle_doctor.selftest.report import UndeletedResource
from throttle_doctor.selftest.resources import CreatedResource, TemporaryResources
from throttle_doctor.selftest.subscriptions import list_subscriptions
from throttle_doctor.storage.outbox import Outbox

CLEANUP_TIMEOUT = timedelta(minutes=1)
TABLE_DELETION_TIMEOUT = timedelta(minutes=5)  # a table cannot be deleted until its creation finishes
RETRY_INTERVAL = timedelta(seconds=3)


class ResourceCleaner:
    def __init__(self, resources: TemporaryResources, clock: Clock) -> None:
        self._resources, self._clock = resources, clock
        self._plan, self._stack = resources.plan, resources.plan.stack
        self._clients, self._name = self._stack.clients, resources.plan.name

    def delete_resources(self) -> list[UndeletedResource]:
        """Attempt to delete each resource, even if another deletion fails, and return those that remain."""
        undeleted: list[UndeletedResource] = []
        if CreatedResource.SUBSCRIPTION in self._resources.created:
            undeleted += self._clean_subscription()
        if CreatedResource.QUEUE in self._resources.created:
            undeleted += self._clean_queue()
        if CreatedResource.TABLE in self._resources.created:
            undeleted += self._clean_table()
        return undeleted

    def _clean_subscription(self) -> Iterator[UndeletedResource]:
        if reason := self._retry_removal(self._delete_subscription, CLEANUP_TIMEOUT):
            if arn := self._resources.subscription_arn:
                command = self._format_aws_command("sns unsubscribe --subscription-arn", arn)
            else:
                topic_arn = self._plan.topic_arn
                command = self._format_aws_command("sns list-subscriptions-by-topic --topic-arn", topic_arn)
            yield UndeletedResource(f"The subscription of {self._name}", reason, command)

    def _clean_queue(self) -> Iterator[UndeletedResource]:
        if reason := self._retry_removal(self._delete_queue, CLEANUP_TIMEOUT):
            command = self._format_aws_command("sqs delete-queue --queue-url", self._resources.queue_url)
            yield UndeletedResource(f"The queue {self._name}", reason, command)

    def _clean_table(self) -> Iterator[UndeletedResource]:
        if reason := self._retry_removal(self._delete_table, TABLE_DELETION_TIMEOUT):
            command = self._format_aws_command("dynamodb delete-table --table-name", self._name)
            yield UndeletedResource(f"The table {self._name}", reason, command)
        else:
            yield from self._clean_stack_state()

    def _clean_stack_state(self) -> Iterator[UndeletedResource]:
        end_incident = self._close_incident if self._plan.should_page else self._delete_incident
        if reason := self._retry_removal(end_incident, CLEANUP_TIMEOUT):
            description = "The table's incident, which the next sweep that works will close"
            yield UndeletedResource(description, reason)
        if reason := self._retry_removal(self._is_outbox_drained, CLEANUP_TIMEOUT):
            recipients = "everyone" if self._plan.should_page else "nobody"
            description = f"An unsent message, which notify will send to {recipients} when it can"
            yield UndeletedResource(description, reason)

    def _retry_removal(self, try_remove: Callable[[], bool], timeout: timedelta) -> str | None:
        """Call `try_remove` until it returns True, and return None.

        Return the failure reason instead if access is denied or `timeout` expires.
        """
        deadline = self._clock.now() + timeout
        while True:
            try:
                if try_remove():
                    return None
                reason = f"it was still there after {format_duration(timeout)}"
            except AWS_ERRORS as error:
                reason = describe_error(error)
                if is_access_denied(error):
                    return reason
            if self._clock.now() >= deadline:
                return reason
            self._clock.sleep_until(self._clock.now() + RETRY_INTERVAL)

    def _delete_subscription(self) -> bool:
        resources = self._resources
        if resources.subscription_arn is None:  # the Subscribe response with its ARN was lost
            subscriptions = list_subscriptions(self._clients, self._plan.topic_arn)
            matching_arns = (
                subscription["SubscriptionArn"]
                for subscription in subscriptions
                if subscription["Endpoint"] == resources.queue_arn
            )
            resources.subscription_arn = next(matching_arns, None)
        if resources.subscription_arn:
            with suppress(self._clients.sns.exceptions.NotFoundException):
                self._clients.sns.unsubscribe(SubscriptionArn=resources.subscription_arn)
        return True

    def _delete_queue(self) -> bool:
        with suppress(self._clients.sqs.exceptions.QueueDoesNotExist):
            self._clients.sqs.delete_queue(QueueUrl=self._resources.queue_url)
        return True

    def _delete_table(self) -> bool:
        dynamodb = self._clients.dynamodb
        try:
            # The table is being created or deleted.
            with suppress(dynamodb.exceptions.ResourceInUseException):
                dynamodb.delete_table(TableName=self._name)
        except dynamodb.exceptions.ResourceNotFoundException:
            return True
        return False

    def _delete_incident(self) -> bool:
        """Delete the stored incident: nobody was notified of it, so `findings` should not list it."""
        self._stack.store.delete_table_records(self._plan.table)
        return True

    def _close_incident(self) -> bool:
        """Return True if the incident is closed. Otherwise invoke the analyze function and return False.

        The function detects the deleted table, and writes the message that resolves the page.
        """
        incident = self._stack.store.find_latest_incident(self._plan.table)
        if incident is None or not incident.is_tracked:
            return True
        function = self._stack.resources["AnalyzeFunction"]
        self._clients.lambda_.invoke(FunctionName=function, Payload=json.dumps({"table": self._name}))
        return False

    def _is_outbox_drained(self) -> bool:
        """Return whether the outbox has no message for the table.

        Only the notify function deletes messages, because that permission would also cover real alerts.
        """
        outbox = Outbox(self._clients, self._stack.resources["ThrottleDoctorFindings"])
        pending_messages = (
            message for channel in Channel for message in outbox.iter_pending_messages(channel, failures=[])
        )
        return not any(self._name in message.attributes.get("table", ()) for message in pending_messages)

    def _format_aws_command(self, command_prefix: str, argument: str) -> str:
        return f"aws {command_prefix} {shlex.quote(argument)} --region {self._stack.region}"

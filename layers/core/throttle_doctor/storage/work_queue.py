"""Sends jobs to the SQS work queue, and sets the visibility timeout of received ones."""

from collections.abc import Sequence
from itertools import batched
from typing import TYPE_CHECKING

import msgspec

from throttle_doctor.aws.clients import Clients
from throttle_doctor.errors import SourceFailed

if TYPE_CHECKING:
    from types_boto3_sqs.type_defs import SendMessageBatchRequestEntryTypeDef

MAX_SQS_BATCH_SIZE = 10


def enqueue_jobs(
    clients: Clients, queue_url: str, jobs: Sequence[tuple[str | None, object]], delay_seconds: int = 0
) -> None:
    """Send `jobs`, each a pair of a tenant (or None) and a body.

    SQS fair queues deprioritize a noisy tenant.
    """
    entries: list[SendMessageBatchRequestEntryTypeDef] = []
    for index, (tenant, job) in enumerate(jobs):
        body = msgspec.json.encode(job).decode()
        entries.append({"Id": str(index), "MessageBody": body, "DelaySeconds": delay_seconds})
        if tenant:
            entries[-1]["MessageGroupId"] = tenant
    failed_entries = []
    for batch in batched(entries, MAX_SQS_BATCH_SIZE, strict=False):
        response = clients.sqs.send_message_batch(QueueUrl=queue_url, Entries=batch)
        failed_entries += response.get("Failed", [])  # the call succeeds even if some entries fail
    if failed_entries:
        raise SourceFailed(
            f"SQS rejected {len(failed_entries)} of {len(jobs)} jobs ({failed_entries[0]['Code']})."
        )


def set_visibility_timeout(
    clients: Clients, queue_url: str, receipt_handle: str, timeout_seconds: int
) -> None:
    clients.sqs.change_message_visibility(
        QueueUrl=queue_url, ReceiptHandle=receipt_handle, VisibilityTimeout=timeout_seconds
    )

"""The analyze function: handles a batch from the work queue, or one trigger event in a direct invocation."""

from typing import Any

import msgspec
from aws_lambda_powertools.utilities.typing import LambdaContext

from throttle_doctor.aws.alarms import resolve_alarm_tables
from throttle_doctor.errors import SourceFailed
from throttle_doctor.handlers import spokes, sweep
from throttle_doctor.handlers.context import AppContext, get_app_context
from throttle_doctor.handlers.jobs import (
    AnalyzeTableJob,
    CatchUpJob,
    ResolveOwnerJob,
    SweepSpokeJob,
    enqueue_analyses,
)
from throttle_doctor.handlers.locations import get_reachable_clients, is_monitored_location
from throttle_doctor.handlers.owner_resolution import resolve_owner
from throttle_doctor.handlers.table_analysis import analyze_table, catch_up_table
from throttle_doctor.logs import logger
from throttle_doctor.storage.work_queue import set_visibility_timeout
from throttle_doctor.triggers.event_source import SourceMismatchError
from throttle_doctor.triggers.parse import parse_event, parse_heartbeat
from throttle_doctor.triggers.trigger import ParsedEvent, RegionSearch, Trigger

# A Lambda timeout would fail the whole batch, so with less time remaining a record returns to the queue.
MIN_RECORD_TIME_MILLISECONDS = 45_000

# The queue's visibility timeout is twelve minutes, as Lambda recommends. A failed record is retried after
# this delay instead, which doubles with each attempt.
INITIAL_RETRY_DELAY_SECONDS = 30


@logger.inject_lambda_context(clear_state=True)
def handler(event: Any, context: LambdaContext) -> Any:
    app = get_app_context()
    match event:
        case {"Records": [{"eventSource": "aws:sqs"}, *_] as records}:
            # Powertools' batch processor is not used, because importing it lengthens a cold start by a sixth.
            failed_records = [record for record in records if not _handle_record(app, record, context)]
            for record in failed_records:
                _schedule_retry(app, record)
            return {
                "batchItemFailures": [{"itemIdentifier": record["messageId"]} for record in failed_records]
            }
        case _:
            return msgspec.to_builtins(_handle_event(app, event, is_direct=True))


def _handle_record(app: AppContext, record: dict[str, Any], context: LambdaContext) -> bool:
    if context.get_remaining_time_in_millis() < MIN_RECORD_TIME_MILLISECONDS:
        return False
    try:
        match msgspec.json.decode(record["body"]):
            # Every event from another account has this key, so it can never match an internal job below.
            case {"detail-type": _} as event:
                _handle_event(app, event)
            case {"job": "examine"} as job:
                analyze_table(app, msgspec.convert(job, AnalyzeTableJob))
            case {"job": "visit"} as job:
                spokes.handle_sweep_job(app, msgspec.convert(job, SweepSpokeJob))
            case {"job": "find owner"} as job:
                resolve_owner(app, msgspec.convert(job, ResolveOwnerJob))
            case {"job": "catch up"} as job:
                catch_up_table(app, msgspec.convert(job, CatchUpJob).table)
            # From CheckRule in template.yaml; consuming it shows that the function is healthy.
            case {"job": "check"}:
                spokes.check_expected_accounts(app)
            # The first pattern is a failed direct invocation.
            case {"requestContext": _, "requestPayload": event} | event:
                _handle_event(app, event)
    # Not retryable, and a monitoring account's alarms cause it legitimately.
    except SourceMismatchError as error:
        logger.warning("Event rejected: source mismatch", why=str(error), message_id=record["messageId"])
    except Exception:
        logger.exception("Record failed and will be retried", message_id=record["messageId"])
        return False
    return True


def _schedule_retry(app: AppContext, record: dict[str, Any]) -> None:
    try:
        receive_count = int(record["attributes"]["ApproximateReceiveCount"])
        delay_seconds = INITIAL_RETRY_DELAY_SECONDS * 2 ** (receive_count - 1)
        set_visibility_timeout(
            app.clients, app.settings.work_queue_url, record["receiptHandle"], delay_seconds
        )
    except Exception:  # raising would also return the batch's completed records to the queue
        logger.exception("Failed to shorten the record's visibility timeout", message_id=record["messageId"])


def _handle_event(app: AppContext, event: Any, is_direct: bool = False) -> dict[str, Any]:
    if app.settings.is_hub and (spoke_location := parse_heartbeat(event)):
        return {"queued": spokes.handle_heartbeat(app, *spoke_location), "examined": []}
    triggers = _extract_triggers(app, event)
    # Events from a rule have no tenant. A hub requeues each under its account, for SQS fair queuing.
    if len(triggers) == 1 and (is_direct or not app.settings.is_hub):
        return {
            "queued": 0,
            "examined": [
                analyze_table(app, AnalyzeTableJob(triggers[0], app.now()), force_diagnosis=is_direct)
            ],
        }
    enqueue_analyses(app, triggers)
    logger.info("Tables enqueued" if triggers else "Event names no table", tables=len(triggers))
    return {"queued": len(triggers), "examined": []}


def _extract_triggers(app: AppContext, event: Any) -> list[Trigger]:
    parsed_events = parse_event(event, account=app.settings.stack_account, region=app.settings.aws_region)
    triggers = [trigger for parsed_event in parsed_events for trigger in _resolve_triggers(app, parsed_event)]
    for trigger in triggers:
        # `selftest` reads this log line, because the sweep may have opened the incident first.
        if trigger.by_alarm:
            logger.info(
                "Alarm resolved to a table",
                table=trigger.table.name,
                of_index=any(observation.scope.index for observation in trigger.observations),
                named_in="event" if trigger in parsed_events else "lookup",
            )
    return triggers


def _resolve_triggers(app: AppContext, parsed_event: ParsedEvent) -> list[Trigger]:
    if isinstance(parsed_event, Trigger):
        return [parsed_event]
    if not is_monitored_location(app, parsed_event.account, parsed_event.region):
        return []
    try:
        clients = get_reachable_clients(app, parsed_event.account, parsed_event.region)
        if isinstance(parsed_event, RegionSearch):
            return list(sweep.find_throttle_triggers(app, clients, parsed_event.account, parsed_event.source))
        alarm_targets = resolve_alarm_tables(clients, parsed_event)
    except SourceFailed:
        if spokes.check_spoke_unreachable(app, parsed_event.account, parsed_event.region):
            return []  # the spoke's sweep finds the tables once it is reachable
        raise
    return [trigger for target in alarm_targets for trigger in _resolve_triggers(app, target)]

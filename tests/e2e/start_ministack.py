"""Starts MiniStack, with patches for the missing behaviour that the tests depend on."""

import json
from functools import partial

from ministack.app import main
from ministack.core import iam_actions, lambda_runtime
from ministack.services import dynamodb, eventbridge
from ministack.services.cloudformation import provisioners

original_table_description = dynamodb._table_description
original_extract_iam_action = iam_actions.extract_iam_action
original_resource_arns = iam_actions.dynamodb_resource_arns
original_alarm_record = provisioners._cw_metric_alarm_record


def describe_backdated_table(name):
    """Backdate the table by a day, because the stack ignores metrics from before a table's creation."""
    description = original_table_description(name)
    return description | {"CreationDateTime": description["CreationDateTime"] - 24 * 60 * 60}


def build_alarm_record(name, properties):
    """Build the alarm record, accepting Metrics Insights alarms, which MiniStack cannot evaluate."""
    if "Metrics" not in properties:
        return original_alarm_record(name, properties)
    placeholders = {"Metrics": None, "Namespace": "None", "MetricName": "None"}
    return original_alarm_record(name, properties | placeholders) | {"Metrics": properties["Metrics"]}


def extract_iam_action(*request):
    """Return the IAM action, mapping SendMessageBatch to sqs:SendMessage, which authorizes it on AWS."""
    action = original_extract_iam_action(*request)
    return "sqs:SendMessage" if action == "sqs:SendMessageBatch" else action


def extract_resource_arns(body, *location):
    """Return the request's table ARNs, including a tag call's ResourceArn, which MiniStack ignores."""
    arn = json.loads(body or "{}").get("ResourceArn")
    return [arn] if arn else original_resource_arns(body, *location)


# Functions inherit only these variables. The added ones keep their calls on the loopback interface.
lambda_runtime._HOST_PROCESS_ENV += ("AWS_ENDPOINT_URL_APPLICATION_AUTO_SCALING", "AWS_EC2_METADATA_DISABLED")
iam_actions.dynamodb_resource_arns = extract_resource_arns
iam_actions.extract_iam_action = extract_iam_action
dynamodb._table_description = describe_backdated_table
provisioners._cw_metric_alarm_record = build_alarm_record
eventbridge._put_events = partial(eventbridge._put_events, allow_aws_source=True)  # for alarm events
main()

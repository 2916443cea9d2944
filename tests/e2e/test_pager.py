"""Tests the deployed functions and pager.yaml on MiniStack, which posts to a fake PagerDuty server."""

import copy
import json
import time

import pytest
from botocore.exceptions import ClientError

from tests.support.deployed_stack import SampleTable, invoke_function
from tests.support.fake_pagerduty import ROUTING_KEY, serve_pagerduty
from tests.support.stack_template import Template

BUS_NAME = "pages"


@pytest.fixture(scope="module")
def pagerduty():
    with serve_pagerduty() as server:
        yield server


@pytest.fixture(scope="module")
def stack(account):
    account.create_client("events").create_event_bus(Name=BUS_NAME)
    yield account.deploy_stack("paging", f"EventBusName={BUS_NAME}", "IncludeTables=ledger")
    account.create_client("cloudformation").delete_stack(StackName="paging")


@pytest.fixture(scope="module")
def pager_template(account, pagerduty):
    """Return pager.yaml without its connection and API destination, which are created through EventBridge.

    MiniStack's CloudFormation supports neither resource type.
    """
    pager = Template("pager.yaml", Url=pagerduty.url, RoutingKey=ROUTING_KEY)
    events = account.create_client("events")
    connection = events.create_connection(Name="pager", **pager.get_properties("Connection"))["ConnectionArn"]
    properties = pager.get_properties("Destination") | {"ConnectionArn": connection}
    destination = events.create_api_destination(Name="pager", **properties)["ApiDestinationArn"]

    template = copy.deepcopy(pager.source)
    del template["Resources"]["Connection"], template["Resources"]["Destination"]
    text = json.dumps(template)
    for attribute in "Arn", "ArnForPolicy":
        text = text.replace(json.dumps({"Fn::GetAtt": ["Destination", attribute]}), json.dumps(destination))
    return text


@pytest.fixture
def ledger(account):
    yield SampleTable(account, "ledger")
    # Otherwise other tests' stacks would report it.
    account.create_client("dynamodb").delete_table(TableName="ledger")


def deploy_pager(account, stack, template, **parameters):
    parameters |= {"EventBusName": BUS_NAME, "HealthTopicArn": stack["HealthTopicArn"]}
    cloudformation = account.create_client("cloudformation")
    cloudformation.create_stack(
        StackName="pager",
        TemplateBody=template,
        Parameters=[{"ParameterKey": name, "ParameterValue": value} for name, value in parameters.items()],
        Capabilities=["CAPABILITY_IAM"],
    )
    cloudformation.get_waiter("stack_create_complete").wait(StackName="pager", WaiterConfig={"Delay": 1})


def wait_for_actions(pagerduty, request_count):
    deadline = time.monotonic() + 60
    while len(pagerduty.accepted_events) < request_count and time.monotonic() < deadline:
        time.sleep(0.1)
    return pagerduty.actions


@pytest.mark.parametrize(
    ("parameters", "expected_error"),
    [
        ({}, "Give a RoutingKey"),
        ({"RoutingKey": ROUTING_KEY, "Teams": "a", "ExceptTeams": "b"}, "and not both"),
    ],
)
def test_pager_deployment_rejects_invalid_parameters(
    account, stack, pager_template, parameters, expected_error
):
    with pytest.raises(ClientError, match=expected_error):
        deploy_pager(account, stack, pager_template, **parameters)


def test_escalation_replaces_page_and_recovery_resolves_it(account, stack, pager_template, pagerduty, ledger):
    deploy_pager(
        account, stack, pager_template, RoutingKey=ROUTING_KEY, ExceptTeams="search", MinSeverity="medium"
    )

    def analyze_table():
        response = invoke_function(account, stack["AnalyzeFunctionArn"], {"table": "ledger"})
        return response["examined"][0]["incident"]

    # Publish past minutes in stages, as if CloudWatch were delayed, so that the test need not wait.
    ledger.publish_idle_metrics(range(28, 90))
    mild_throttle_events = {"WriteThrottleEvents": 300, "WriteProvisionedThroughputThrottleEvents": 300}
    ledger.publish_metrics(
        range(22, 28),
        ConsumedWriteCapacityUnits=6000,
        ProvisionedWriteCapacityUnits=100,
        **mild_throttle_events,
    )
    incident = analyze_table()
    assert wait_for_actions(pagerduty, 1) == ["trigger"]

    ledger.publish_throttled_metrics(range(15, 22))
    analyze_table()
    assert sorted(wait_for_actions(pagerduty, 3)) == ["resolve", "trigger", "trigger"]

    ledger.publish_idle_metrics(range(1, 15))
    analyze_table()
    assert wait_for_actions(pagerduty, 4)[3] == "resolve"
    assert [(alert.key[1], alert.severity) for alert in pagerduty.alerts] == [
        (incident, "warning"),
        (f"{incident}-2", "critical"),
    ]
    assert not any(alert.is_open for alert in pagerduty.alerts)
    assert "\naws " in pagerduty.alerts[1].triggers[0].custom_details["message"].replace("  ", "")

import json
import sys
import time
from pathlib import Path

import pytest
from cfnlint.decode import cfn_yaml

from tests.support.deployed_stack import SampleTable, invoke_function
from tests.support.event_samples import load_event
from tests.support.function_imports import find_first_party_function_imports, list_package_modules
from tests.support.paths import ROOT


@pytest.fixture(scope="module")
def stack(account):
    return account.deploy_stack("throttle-doctor")


@pytest.fixture(scope="module")
def inbox(account, stack):
    return subscribe_queue(account, stack, "inbox")


def subscribe_queue(account, stack, name):
    sqs = account.create_client("sqs")
    url = sqs.create_queue(QueueName=name)["QueueUrl"]
    account.set_sns_send_policy(url)
    arn = f"arn:aws:sqs:{account.region}:{account.id}:{name}"
    account.create_client("sns").subscribe(TopicArn=stack["AlertsTopicArn"], Protocol="sqs", Endpoint=arn)

    def receive_message(timeout_seconds=60):
        deadline = time.monotonic() + timeout_seconds
        while time.monotonic() < deadline:
            for message in sqs.receive_message(QueueUrl=url, WaitTimeSeconds=1).get("Messages", ()):
                sqs.delete_message(QueueUrl=url, ReceiptHandle=message["ReceiptHandle"])
                return json.loads(message["Body"])
        return None

    return receive_message


def test_template_passes_sam_lint(account):
    output = account.run_command("sam", "validate", "--lint", "-t", "template.yaml")
    assert "is a valid SAM Template" in output


def test_built_layer_contains_only_function_imports_and_their_data_files(account):
    built_layer = account.temp_directory / "build/CoreLayer/python"
    assert list_package_modules(built_layer) == find_first_party_function_imports()
    assert (built_layer / "throttle_doctor/remediation/list_prices.csv").is_file()


def test_incident_opens_suppresses_repeat_and_resolves(account, stack, inbox):
    # Publish past minutes in stages, as if CloudWatch were delayed, so that the test need not wait.
    orders = SampleTable(account, "orders")
    orders.publish_idle_metrics(range(25, 90))
    orders.publish_throttled_metrics(range(15, 25))
    alarm = load_event("alarm-contributor")

    [first] = invoke_function(account, stack["AnalyzeFunctionArn"], alarm)["examined"]
    assert (first["result"], first["findings"][0]["limit"]) == ("open", "provisioned")
    opening = inbox()
    assert "orders: writes" in opening["Subject"]
    assert f"findings show {first['incident']}" in opening["Message"]
    assert opening["MessageAttributes"]["cause"]["Value"] == "under_provisioned"

    [second] = invoke_function(account, stack["AnalyzeFunctionArn"], alarm)["examined"]
    assert second["incident"] == first["incident"]
    assert inbox(timeout_seconds=3) is None

    orders.publish_idle_metrics(range(1, 15))
    invoke_function(account, stack["AnalyzeFunctionArn"], {"table": "orders"})
    recovery = inbox()
    assert recovery["Subject"] == "[recovered] orders: throttling stopped after 10 minutes"
    assert "30,000 throttle events" in recovery["Message"]

    cli = Path(sys.executable).with_name("throttle-doctor")
    output = account.run_command(cli, "findings", "list", "--table", "orders", "--json")
    [stored] = json.loads(output)["incidents"]
    assert (stored["id"], stored["status"]) == (first["incident"], "resolved")


def test_bus_request_is_analyzed_through_rule_and_queue(account, inbox):
    SampleTable(account, "payments").publish_throttled_metrics(range(1, 12))
    request = {"Source": "throttle-doctor", "DetailType": "Analyze Table", "Detail": '{"table": "payments"}'}
    account.create_client("events").put_events(Entries=[request])
    assert "payments: writes" in inbox()["Subject"]


def test_sweep_finds_throttling_without_event(account, stack, inbox):
    SampleTable(account, "sessions").publish_throttled_metrics(range(1, 12))
    invoke_function(account, stack["SweepFunctionArn"], {})
    assert "sessions: writes" in inbox()["Subject"]


def test_hub_registers_and_sweeps_spoke_in_other_region(account):
    hub = account.deploy_stack("hub", f"SpokeAccounts={account.id}", "IncludeTables=*/us-east-2/*")
    parameters = {"HubBusArn": hub["HubBusArn"], "HubRoleArn": hub["HubRoleArn"], "CreateAlarms": "false"}
    spoke = cfn_yaml.load(ROOT / "spoke.yaml")
    spoke["Conditions"]["IsSpoke"] = {"Fn::Equals": ["", ""]}  # MiniStack has no Fn::Split in a condition
    cloudformation = account.create_client("cloudformation", "us-east-2")
    cloudformation.create_stack(
        StackName="spoke",
        TemplateBody=json.dumps(spoke),
        Parameters=[{"ParameterKey": name, "ParameterValue": value} for name, value in parameters.items()],
        Capabilities=["CAPABILITY_NAMED_IAM"],
    )
    cloudformation.get_waiter("stack_create_complete").wait(StackName="spoke", WaiterConfig={"Delay": 1})
    account.create_client("iam").get_role(RoleName=f"{hub['HubBusArn'].partition('/')[2]}-us-east-2")
    receive_message = subscribe_queue(account, hub, "hub-inbox")

    # Invoke directly: MiniStack rejects events from an aws. source, and the schedule is too slow to wait for.
    SampleTable(account, "carts", "us-east-2").publish_throttled_metrics(range(1, 12))
    invoke_function(
        account, hub["AnalyzeFunctionArn"], load_event("spoke/heartbeat", {"account": account.id})
    )
    assert f"carts ({account.id} us-east-2): writes" in receive_message()["Subject"]


def test_second_stack_deploys_and_ignores_first_findings_table(account, stack):
    second = account.deploy_stack("second", "CreateChatTopic=true", "AlertEmail=on-call@example.com")
    assert second["ChatTopicArn"] != second["AlertsTopicArn"] != stack["AlertsTopicArn"]
    response = invoke_function(account, second["AnalyzeFunctionArn"], {"table": stack["FindingsTableName"]})
    assert response["examined"][0]["result"] == "not watched"

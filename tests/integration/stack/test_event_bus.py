import json

import boto3
import pytest
from botocore.exceptions import ClientError
from moto import mock_aws

from tests.support.stack_template import Template


@mock_aws
def test_deployment_fails_for_nonexistent_event_bus():
    events = boto3.client("events")
    events.create_event_bus(Name="operations")

    def create_rule(bus):
        rule = Template("template.yaml", EventBusName=bus).get_properties("EventBusMustExist")
        events.put_rule(Name="any", **rule | {"EventPattern": json.dumps(rule["EventPattern"])})

    create_rule("operations")
    with pytest.raises(ClientError, match="operatoins does not exist"):
        create_rule("operatoins")

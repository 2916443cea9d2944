"""A hub and its spokes on moto.

moto enforces no policy, so the harness applies the templates' rules and roles.
"""

from contextlib import contextmanager

from tests.support.event_samples import load_event
from tests.support.permissions import get_required_permissions
from tests.support.stack_harness import CHAT_TOPIC, create_harness, raise_client_error
from tests.support.stack_template import BUS_NAME, HUB, MEMBER_ACCOUNT, ORGANIZATION_ID, build_spoke_template
from throttle_doctor.demo.mock_aws import simulate_aws
from throttle_doctor.demo.scenarios import SCENARIOS
from throttle_doctor.demo.stack import ACCOUNT, build_contributor_event
from throttle_doctor.model.limits import WRITE
from throttle_doctor.model.table import CapacityScope, TableRef


class OrganizationHarness:
    def __init__(self, mock_aws, harness):
        self.mock_aws, self.harness = mock_aws, harness
        self.role_templates = {}  # the template of each spoke's role, by (account, Region)
        self.rule_templates = {}  # the template of each spoke's EventBridge rules, likewise
        self.denied_accounts = set()  # a service control policy denies every call in these
        self.sessions = {}  # ((account, Region), template) by access key
        self.spoke_calls = []  # (account, Region, action)
        self.denied_permissions = []  # (action, resource) pairs that a spoke's role does not allow

    def deploy_spokes(self, account, *regions):
        for region in regions:
            self.role_templates[account, region] = self.rule_templates[account, region] = (
                build_spoke_template(account, region)
            )
            self.send_heartbeat(account, region)
        self.harness.drain_queue_and_notify()

    def send_heartbeat(self, account, region):
        self.harness.simulated_stack.enqueue_event(
            load_event("spoke/heartbeat", {"account": account, "region": region})
        )

    def seed_table(self, account, region, scenario="under-provisioned", name="orders"):
        self.mock_aws.seed_table(SCENARIOS[scenario], self.harness.now, name, region, account)
        return self.build_alarm(account, region, name)

    def build_alarm(self, account, region, name="orders"):
        return build_contributor_event(
            TableRef(account, region, name), CapacityScope(None, WRITE), self.harness.now
        )

    def emit_events(self, *events):
        """Route each event through its spoke's rules and the hub's bus, then drain the queue."""
        for event in events:
            assert self.rule_templates[event["account"], event["region"]].find_matching_rules(event)
            assert HUB.find_matching_rules(event, BUS_NAME)
            self.harness.simulated_stack.enqueue_event(event)
        self.harness.drain_queue_and_notify()

    def advance_minutes(self, minutes):
        """Advance the clock by `minutes`, sending each spoke's heartbeat at its own offset."""
        for _ in range(minutes):
            for index, location in enumerate(self.rule_templates):
                if self.harness.now.minute % 5 == (index + 2) % 5:
                    self.send_heartbeat(*location)
            self.harness.advance_minutes(1)

    def intercept_assume_role(self, operation, params, call):
        if operation != "AssumeRole":
            return call()
        arn = params["RoleArn"]
        account = arn.split(":")[4]
        organization = ORGANIZATION_ID if account in (ACCOUNT, MEMBER_ACCOUNT) else "o-somebodyelse"
        context = {"aws:ResourceAccount": account, "aws:ResourceOrgID": organization}
        for location, spoke in self.role_templates.items():
            is_reader_role = (
                arn == f"arn:aws:iam::{location[0]}:role/{spoke.get_properties('ReaderRole')['RoleName']}"
            )
            if is_reader_role and HUB.is_action_allowed("analyze", "sts:AssumeRole", arn, context):
                response = call()
                self.sessions[response["Credentials"]["AccessKeyId"]] = location, spoke
                return response
        return raise_client_error("AccessDenied", operation, 403)

    def check_spoke_permissions(self, client, operation, params):
        if not (session := self.sessions.get(client._get_credentials().access_key)):
            return
        (account, _), spoke = session
        if self.role_templates.get(session[0]) is not spoke:  # the role was deleted or recreated
            raise_client_error("InvalidClientTokenId", operation, 403)
        region, service = client.meta.region_name, client.meta.service_model.service_name
        for action, resource in get_required_permissions(service, operation, params, account, region):
            self.spoke_calls.append((account, region, action))
            if not spoke.is_action_allowed("reader", action, resource):
                self.denied_permissions.append((action, resource))
        if account in self.denied_accounts:
            raise_client_error("AccessDenied", operation, 403)


@contextmanager
def simulate_organization(**settings):
    with (
        simulate_aws() as mock_aws,
        create_harness(SPOKE_BUS=BUS_NAME, CHAT_TOPIC_ARN=CHAT_TOPIC, **settings) as harness,
    ):
        organization = OrganizationHarness(mock_aws, harness)
        harness.intercept_call = organization.intercept_assume_role
        harness.intercept_external_call = organization.check_spoke_permissions
        yield organization
        assert organization.denied_permissions == []
        assert harness.errors == []
        assert harness.simulated_stack.receive_notifications(harness.failure_queue) == []

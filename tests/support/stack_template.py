"""Evaluates the conditions and references of the project's templates, as CloudFormation does."""

import json
import re
from fnmatch import fnmatchcase
from functools import cache

from cfnlint.decode import cfn_yaml

from tests.support.event_patterns import matches_event_pattern
from tests.support.paths import ROOT
from throttle_doctor.demo.stack import ACCOUNT, REGION

FINDINGS_ARN = f"arn:aws:dynamodb:{REGION}:{ACCOUNT}:table/throttle-doctor-ThrottleDoctorFindings-DEMO"
ORGANIZATION_ID, MEMBER_ACCOUNT, LISTED_ACCOUNT = "o-a1b2c3d4e5", "444455556666", "777788889999"
BUS_NAME = "throttle-doctor-0a1b2c3d"
BUS_ARN = f"arn:aws:events:{REGION}:{ACCOUNT}:event-bus/{BUS_NAME}"
HUB_ROLE_ARN = f"arn:aws:iam::{ACCOUNT}:role/throttle-doctor-AnalyzeRole-DEMO"

_NO_VALUE = object()
_REFERENCE_VALUES = {
    "AWS::NoValue": _NO_VALUE,
    "AWS::StackId": f"arn:aws:cloudformation:{REGION}:{ACCOUNT}:stack/hub/0a1b2c3d-1111-2222-3333-4444",
    "ThrottleDoctorFindings.Arn": FINDINGS_ARN,
    "ThrottleDoctorFindings.StreamArn": f"{FINDINGS_ARN}/stream/1",
    "WorkQueue.Arn": f"arn:aws:sqs:{REGION}:{ACCOUNT}:work",
    "AlertsTopic": f"arn:aws:sns:{REGION}:{ACCOUNT}:alerts",
    "ChatTopic": f"arn:aws:sns:{REGION}:{ACCOUNT}:chat",
    "SpokeBus": BUS_NAME,
    "SpokeBus.Arn": BUS_ARN,
    "SpokeRule.Arn": f"arn:aws:events:{REGION}:{ACCOUNT}:rule/{BUS_NAME}/SpokeRule",
}


@cache
def _load_template(name):
    return json.loads(json.dumps(cfn_yaml.load(ROOT / name)))  # convert to built-in types


class Template:
    def __init__(self, name, account=ACCOUNT, region=REGION, partition="aws", **parameters):
        self.source = _load_template(name)
        defaults = {
            name: str(parameter.get("Default")) for name, parameter in self.source["Parameters"].items()
        }
        pseudo_parameters = {"AWS::Partition": partition, "AWS::Region": region, "AWS::AccountId": account}
        self._values = _REFERENCE_VALUES | pseudo_parameters | defaults | parameters
        self.resources = {
            name: resource
            for name, resource in self.source["Resources"].items()
            if "Condition" not in resource or self._evaluate_condition(resource["Condition"])
        }

    def _evaluate_condition(self, condition):
        return self.resolve_node(self.source["Conditions"][condition])

    def resolve_node(self, node):
        """Evaluate the intrinsic functions in `node`. An unknown reference resolves to its own name."""
        match node:
            case {"Ref": name}:
                return self._values.get(name, name)
            case {"Condition": str(name)}:
                return self._evaluate_condition(name)
            case {"Fn::GetAtt": path}:
                return self.resolve_node({"Ref": ".".join(path)})
            case {"Fn::Sub": str(text)}:
                return self.resolve_node({"Fn::Sub": [text, {}]})
            case {"Fn::Sub": [text, variables]}:
                return re.sub(
                    r"\$\{(.+?)}",
                    lambda placeholder: self.resolve_node(
                        variables.get(placeholder[1], {"Ref": placeholder[1]})
                    ),
                    text,
                )
            case {"Fn::If": [condition, if_true, if_false]}:
                return self.resolve_node(if_true if self._evaluate_condition(condition) else if_false)
            case dict() if len(node) == 1 and (function := _INTRINSIC_FUNCTIONS.get(*node)):
                return function(*self.resolve_node(*node.values()))
            case dict():
                values = {key: self.resolve_node(value) for key, value in node.items()}
                return {key: value for key, value in values.items() if value is not _NO_VALUE}
            case list():
                return [value for value in map(self.resolve_node, node) if value is not _NO_VALUE]
        return node

    def get_properties(self, name):
        return self.resolve_node(self.resources[name]["Properties"])

    def find_resources_of_type(self, resource_type):
        return {
            name: self.get_properties(name)
            for name, resource in self.resources.items()
            if resource["Type"] == resource_type
        }

    def find_rules_with_targets(self):
        return {
            name: rule
            for name, rule in self.find_resources_of_type("AWS::Events::Rule").items()
            if "Targets" in rule
        }

    def list_role_statements(self, role):
        """Return the statements of `role`: a function name, or a role's logical id without "Role"."""
        if f"{role.title()}Function" in self.resources:
            role = self.get_properties(f"{role.title()}Function")["Role"].removesuffix("Role.Arn")
        properties = self.get_properties(f"{role.title()}Role")
        assert set(properties) <= {"AssumeRolePolicyDocument", "Policies", "RoleName"}  # no managed policy
        statements = [
            statement
            for policy in properties["Policies"]
            for statement in policy["PolicyDocument"]["Statement"]
        ]
        assert all(
            set(statement) - {"Condition"} == {"Effect", "Action", "Resource"} for statement in statements
        )
        assert all(statement["Effect"] == "Allow" for statement in statements)
        return statements

    def list_role_grants(self, role):
        """Return every (action, resource) pair that `role` allows, with or without a condition."""
        statements = self.list_role_statements(role)
        return {
            (action, arn)
            for statement in statements
            for action in _to_list(statement["Action"])
            for arn in _to_list(statement["Resource"])
        }

    def is_action_allowed(self, role, action, resource, context=None):
        return any(
            _matches_any_glob(action, statement["Action"])
            and _matches_any_glob(resource, statement["Resource"])
            and matches_conditions(statement, context or {})
            for statement in self.list_role_statements(role)
        )

    def find_matching_rules(self, event, bus=None):
        return [
            name
            for name, rule in self.find_rules_with_targets().items()
            if rule.get("EventBusName") == bus
            and "EventPattern" in rule
            and matches_event_pattern(rule["EventPattern"], event)
        ]


_INTRINSIC_FUNCTIONS = {
    "Fn::And": lambda *terms: all(terms),
    "Fn::Or": lambda *terms: any(terms),
    "Fn::Not": lambda term: not term,
    "Fn::Equals": lambda left, right: left == right,
    "Fn::Select": lambda index, values: values[index],
    "Fn::Split": lambda separator, text: text.split(separator),
}


def matches_conditions(statement, context):
    """Return whether `context` satisfies `statement`. Supports only the templates' string conditions."""
    conditions = [
        condition for by_key in statement.get("Condition", {}).values() for condition in by_key.items()
    ]
    return all(key in context and _matches_any_glob(context[key], patterns) for key, patterns in conditions)


def _matches_any_glob(value, patterns):
    return any(fnmatchcase(value, pattern) for pattern in _to_list(patterns))


def _to_list(value):
    return value if isinstance(value, list) else [value]


def build_spoke_template(account, region, **parameters):
    return Template("spoke.yaml", account, region, HubBusArn=BUS_ARN, HubRoleArn=HUB_ROLE_ARN, **parameters)


SINGLE_ACCOUNT = Template("template.yaml", CreateChatTopic="true")
HUB = Template(
    "template.yaml", CreateChatTopic="true", OrganizationId=ORGANIZATION_ID, SpokeAccounts=LISTED_ACCOUNT
)

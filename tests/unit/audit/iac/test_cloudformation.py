"""Tests CloudFormation parsing: resolved values, unresolved values and invalid files."""

import json

import pytest

from tests.support.template_builders import GENERATED_DIRECTORY
from throttle_doctor.audit.iac.declarations import DeclaredScalingBounds, DeployTarget
from throttle_doctor.audit.iac.source import TemplateSource
from throttle_doctor.errors import BadInput
from throttle_doctor.model.limits import READ, WRITE
from throttle_doctor.model.table import CapacityScope

WRITES = CapacityScope(None, WRITE)

TEMPLATE = """
AWSTemplateFormatVersion: 2010-09-09
Parameters:
  Stage: {Type: String, Default: prod}
  Units: {Type: Number, Default: 70}
  Sizes: {Type: CommaDelimitedList, Default: "10, 20"}
  Big: {Type: String, Default: true}
  Account: {Type: String, Default: 012345670123}
  Required: {Type: Number}
  Stored: {Type: "AWS::SSM::Parameter::Value<String>", Default: 5}
Mappings:
  Capacity:
    prod: {writes: 300}
    eu-west-1: {writes: "40"}
    "012345670123": {writes: 12}
Conditions:
  IsProd: !Equals [!Ref Stage, prod]
  IsDev: !Not [!Condition IsProd]
  IsBig: !Equals [!Ref Big, "true"]
  IsUnknown: !Equals [!Ref Required, 1]
  Either: !Or [!Condition IsUnknown, !Condition IsProd]
  Both: !And [!Condition IsUnknown, !Condition IsDev]
  Undecided: !And [!Condition IsUnknown, !Condition IsProd]
  Circle: !Not [!Condition Circle]
Resources:
  Orders:
    Type: AWS::DynamoDB::Table
    Properties:
      Tags: [{Key: =, Value: !GetAtt Queue.Arn}]
      ProvisionedThroughput:
        ReadCapacityUnits: 5
        WriteCapacityUnits: VALUE
"""


def read_template(text, parameters=None, region=None, name="template.yaml"):
    content = text if isinstance(text, bytes) else text.encode()
    return TemplateSource(name, content, parameters or {}).read_template(DeployTarget(region))


def read_tables(*args, **kwargs):
    return {
        proposal.after.address: proposal.after for proposal in read_template(*args, **kwargs).proposed_tables
    }


@pytest.mark.parametrize(
    ("value", "units"),
    [
        ("25", 25),
        ('"25"', 25),
        ("25.0", 25),
        ("!Ref Units", 70),
        ("{Ref: Units}", 70),
        ("!Ref Required", 9),
        ('!Sub "${Units}0"', 700),
        ('!Sub ["${A}${Units}", {A: !Ref Required}]', 970),
        ('!Join ["", [1, !Ref "AWS::NoValue", !Ref Units]]', 170),
        ("!Select [1, !Ref Sizes]", 20),
        ('!Select [0, !Split ["/", "8/9"]]', 8),
        ("!FindInMap [Capacity, !Ref Stage, writes]", 300),
        ('!FindInMap [Capacity, !Ref "AWS::Region", writes]', 40),
        ("!FindInMap [Capacity, !Ref Account, writes]", 12),
        ("!FindInMap [Capacity, test, writes, DefaultValue: 3]", 3),
        ("{Fn::Length: !Ref Sizes}", 2),
        ("!If [IsProd, 500, !ImportValue other]", 500),
        ("!If [IsDev, 1, !If [IsBig, 2, 3]]", 2),
    ],
)
def test_resolver_evaluates_intrinsic_functions(value, units):
    orders = read_tables(TEMPLATE.replace("VALUE", value), {"Required": "9"}, "eu-west-1")["Orders"]
    assert (orders.scopes[WRITES].capacity, orders.unresolved_reasons) == (units, {})


@pytest.mark.parametrize(("condition", "units"), [("Either", 1), ("Both", 2)])
def test_resolver_decides_condition_despite_unresolved_operand(condition, units):
    orders = read_tables(TEMPLATE.replace("VALUE", f"!If [{condition}, 1, 2]"))["Orders"]
    assert orders.scopes[WRITES].capacity == units


@pytest.mark.parametrize(
    ("value", "expected_reason"),
    [
        ("!Ref Required", "depends on the parameter Required, whose value was not given"),
        ("!Ref Stored", "depends on the parameter Stored, whose value was not given"),
        ("!If [Undecided, 1, 2]", "depends on the parameter Required"),
        ("!If [Circle, 1, 2]", "the condition Circle, which is undefined or circular"),
        ("!ImportValue units", "another stack's export"),
        ("!GetAtt Sizer.Units", "a resource's attribute"),
        ('"{{resolve:ssm:units}}"', "a dynamic reference"),
        ('!FindInMap [Capacity, !Ref "AWS::Region", writes]', "AWS::Region"),
        ("!FindInMap [Capacity, test, writes]", "Capacity.test.writes, which is not in Mappings"),
        ("!Select [2, !Ref Sizes]", "item 2 of a list of 2"),
        ("!If [IsProd]", "Fn::If, in a form that cannot be worked out"),
        ("!Transform {Name: Sizer}", "a macro"),
        ('!Ref "AWS::NoValue"', "is missing"),
        ("lots", "is 'lots', which is not a number"),
        ("0", "is '0', which is not a whole number of 1 or more"),
        ("[5]", "is not a plain value"),
    ],
)
def test_reader_records_reason_for_unresolved_value(value, expected_reason):
    orders = read_tables(TEMPLATE.replace("VALUE", value))["Orders"]
    assert orders.scopes[WRITES].capacity is None
    assert orders.scopes[CapacityScope(None, READ)].capacity == 5
    assert orders.unresolved_reasons[WRITES].startswith("Orders.ProvisionedThroughput.WriteCapacityUnits")
    assert expected_reason in orders.unresolved_reasons[WRITES]


def build_template_with(text):
    return TEMPLATE.replace("VALUE", "5") + text


def test_resource_condition_includes_excludes_or_is_unresolved():
    simple_table = "  {0}: {{Type: AWS::Serverless::SimpleTable, Condition: {0}}}\n"
    tables = read_tables(
        build_template_with("".join(map(simple_table.format, ["IsProd", "IsDev", "IsUnknown"])))
    )
    assert list(tables) == ["Orders", "IsProd", "IsUnknown"]
    assert (tables["IsProd"].on_demand, tables["IsProd"].unresolved_reasons) == (True, {})
    assert tables["IsUnknown"].unresolved_reasons[None].startswith("whether IsUnknown is created depends on")


def test_reader_expands_for_each_loop():
    tables = read_tables(
        build_template_with("""
  Fn::ForEach::Tables:
    - Size
    - !Ref Sizes
    - Table${Size}:
        Type: AWS::Serverless::SimpleTable
        Properties:
          TableName: !Sub "table-${Size}"
          ProvisionedThroughput: {ReadCapacityUnits: 1, WriteCapacityUnits: !Ref Size}
""")
    )
    assert (tables["Table20"].name, tables["Table20"].scopes[WRITES].capacity) == ("table-20", 20)


SCALABLE_TARGET = """
  Target:
    Type: AWS::ApplicationAutoScaling::ScalableTarget
    Properties:
      {ServiceNamespace: dynamodb, ScalableDimension: "dynamodb:table:WriteCapacityUnits",
       MinCapacity: 5, MaxCapacity: !Ref Units, ResourceId: RESOURCE}
"""


@pytest.mark.parametrize("resource", ['!Sub "table/${Orders}"', "!Join [/, [table, !Ref Orders]]"])
def test_scalable_target_attaches_to_unnamed_table(resource):
    [orders] = read_tables(build_template_with(SCALABLE_TARGET.replace("RESOURCE", resource))).values()
    assert orders.scopes[WRITES].bounds == DeclaredScalingBounds(5, 70)


@pytest.mark.parametrize(
    ("resource", "expected_reason"), [("!ImportValue id", "export"), ("orders", "is no table's")]
)
def test_scalable_target_with_unidentified_table_is_unresolved(resource, expected_reason):
    tables = read_tables(build_template_with(SCALABLE_TARGET.replace("RESOURCE", resource)))
    assert expected_reason in tables["Target"].unresolved_reasons[None]


def test_reader_ignores_scalable_target_of_other_service():
    target = SCALABLE_TARGET.replace("RESOURCE", "!GetAtt Service.Name").replace("dynamodb", "ecs")
    assert list(read_tables(build_template_with(target))) == ["Orders"]


@pytest.mark.parametrize(
    ("address", "body"),
    [
        ("Child", "{Type: AWS::CloudFormation::Stack}"),
        ("Child", "{Type: AWS::Serverless::Application}"),
        ("Child", "{Type: Shop::Data::Table::MODULE}"),
        ("Included", "{Fn::Transform: {Name: AWS::Include}}"),
        ("Fn::Transform", "{Name: AWS::Include}"),
        ("Fn::ForEach::Tables", "[Name, !ImportValue names, {}]"),
    ],
)
def test_reader_reports_skipped_resource_that_may_contain_tables(address, body):
    assert list(read_template(build_template_with(f"  {address}: {body}\n")).skipped_resources) == [address]


def test_reader_reports_macros_as_skipped():
    transforms = "Transform: [AWS::Serverless-2016-10-31, Count, {Name: AWS::Include}]\n"
    assert list(read_template(transforms + build_template_with("")).skipped_resources) == [
        "Count",
        "AWS::Include",
    ]


def test_reader_ignores_unresolved_key_schema():
    keys = "      KeySchema: !If [IsUnknown, [], []]\n"
    assert read_tables(build_template_with(keys))["Orders"].unresolved_reasons == {}


def test_global_table_has_read_settings_per_replica():
    text = (GENERATED_DIRECTORY / "cdk-global.json").read_text()
    ireland, virginia, sao_paulo = (
        read_tables(text, region=region)["PricesEF2AB66A"]
        for region in ("eu-west-1", "us-east-1", "sa-east-1")
    )
    assert ireland.get_scope(CapacityScope(None, READ)).capacity == 300
    assert virginia.get_scope(CapacityScope(None, READ)).bounds == DeclaredScalingBounds(1, 40)
    assert ireland.get_scope(CapacityScope("by-sku", WRITE)).bounds == DeclaredScalingBounds(10, 400)
    assert ireland.get_scope(WRITES).seed_capacity == 250
    assert sao_paulo.unresolved_reasons == {None: "PricesEF2AB66A.Replicas has no replica in sa-east-1"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_template_source_accepts_windows_encodings(encoding):
    json_text = json.dumps(json.loads((GENERATED_DIRECTORY / "cdk-safe.json").read_text()), indent="\t")
    for text in (json_text, build_template_with("")):
        assert read_tables(text.replace("\n", "\r\n").encode(encoding)) == read_tables(text)


@pytest.mark.parametrize(
    ("name", "content", "error"),
    [
        ("a.yaml", "", "a.yaml is empty."),
        ("a.yaml", "Resources:\n  A: [\n", "on line 3"),
        ("a.json", '{"Resources": {"A": }', "line 1 column 21"),
        ("main.tf", 'resource "a" "b" {\n  name = "c"\n}', "what `terraform show -json` prints"),
        ("tfplan", b"PK\x03\x04\xff\xfe", "what `terraform show -json` prints"),
        ("terraform.tfstate", '{"terraform_version": "1", "lineage": "a"}', "Terraform's own state file"),
        ("plan.json", '{"format_version": "1.0"}', "neither a plan nor a state"),
        ("plan.json", '{"format_version": "1.2", "errored": true}', "ended in an error"),
        ("plan.json", '{"format_version": "1.2", "resource_changes": 3}', "resource_changes"),
    ],
)
def test_template_source_rejects_invalid_file(name, content, error):
    with pytest.raises(BadInput, match=error):
        read_template(content, name=name)


def test_reader_rejects_undeclared_parameter():
    with pytest.raises(BadInput, match=r"no parameter Unit\. It has Stage, Units,"):
        read_template(build_template_with(""), {"Unit": "5"})

"""Validates the snippets for every change type with the CDK and OpenTofu. Neither tool calls AWS.

Run it from the repository root as `python -m scripts.check_infrastructure`. It requires npm and micromamba,
and installs the tools into .tools/ on its first run. The tests validate the same cases with cfn-lint.
"""

import json
import re
import subprocess
import tempfile
from pathlib import Path

from tests.support.change_cases import CASES
from tests.support.snippet_templates import is_on_demand, iter_snippet_forms, parse_snippet, split_forms
from throttle_doctor.model.owner import TableResourceType
from throttle_doctor.remediation.infrastructure import render_snippets

TOOLS_DIRECTORY = Path(".tools").resolve()
TOFU_PATH = TOOLS_DIRECTORY / "tofu/bin/tofu"
NPM_PACKAGES = ["aws-cdk-lib@2.280.0", "constructs@10.8.1", "typescript@7.1.2", "@types/node@26.6.13"]
CONDA_PACKAGES = ["opentofu=1.11.5", "terraform-provider-aws=6.46.0"]

CDK_APP = """
import * as cdk from "aws-cdk-lib";
import { aws_applicationautoscaling as appscaling, aws_dynamodb as dynamodb } from "aws-cdk-lib";

const app = new cdk.App({ outdir: "out", analyticsReporting: false });
const partitionKey = { name: "id", type: dynamodb.AttributeType.STRING };
const capacity = dynamodb.Capacity.autoscaled({ maxCapacity: 2 });
const capacities = { readCapacity: capacity, writeCapacity: capacity };

function stack(name: string, region: string, build: (this: cdk.Stack) => void) {
  build.call(new cdk.Stack(app, name, { env: { account: "111122223333", region } }));
}
"""

TERRAFORM_TABLE = """
name = "orders"
hash_key = "id"
attribute {
  name = "id"
  type = "S"
}
"""

TERRAFORM_INDEX = """
projection_type = "ALL"
key_schema {
  attribute_name = "id"
  key_type = "HASH"
}
"""

TERRAFORM_INDEX_RESOURCE = """
table_name = "orders"
projection {
  projection_type = "ALL"
}
key_schema {
  attribute_name = "id"
  attribute_type = "S"
  key_type = "HASH"
}
"""


def run_command(*command, cwd=None):
    subprocess.run(command, cwd=cwd, check=True)


def install_tools():
    if not TOFU_PATH.exists():
        prefix = TOOLS_DIRECTORY / "tofu"
        run_command("micromamba", "create", "-y", "-q", "-p", prefix, "-c", "conda-forge", *CONDA_PACKAGES)
    run_command("npm", "install", "--prefix", TOOLS_DIRECTORY, "--no-audit", "--no-fund", *NPM_PACKAGES)


def build_cdk_stack(name, form):
    """Return a CDK stack for the snippet, with its `// ...` placeholders and omitted GSIs filled in."""
    table, snippet = form.evidence.table, form.cdk
    on_demand = is_on_demand(form.changes, form.evidence)
    if form.resource_type is TableResourceType.GLOBAL_TABLE:
        construct_name = "TableV2"
        billing = "billing: dynamodb.Billing." + ("onDemand()" if on_demand else "provisioned(capacities)")
    else:
        construct_name = "Table"
        billing = "billingMode: dynamodb.BillingMode." + ("PAY_PER_REQUEST" if on_demand else "PROVISIONED")

    if "const table =" not in snippet:
        snippet = (
            f'const table = new dynamodb.{construct_name}(this, "YourTable", {{\n  // ...\n}});\n{snippet}'
        )
    for index in (json.dumps(resource.index) for resource in table.resources[1:]):
        if f"indexName: {index}" not in snippet:
            statement = f"table.addGlobalSecondaryIndex({{ indexName: {index}, partitionKey }});"
            snippet = snippet.replace("\n});", f"\n}});\n{statement}", 1)
    snippet = re.sub(r'("YourTable", \{\s+)// \.\.\.', rf"\1...{{ partitionKey, {billing} }},", snippet)
    snippet = re.sub(r"(provisioned\(\{\s+)// \.\.\.", r"\1...capacities,", snippet)
    snippet = re.sub(r"(indexName: .*\s+)// \.\.\.", r"\1partitionKey,", snippet)
    region = table.replica_regions[0] if "replicas:" in snippet else table.ref.region
    if construct_name == "TableV2" and region == table.ref.region:
        snippet += "".join(
            f'\ntable.addReplica({{ region: "{other}" }});' for other in table.same_account_regions[1:]
        )
    return f'stack("{name}", "{region}", function () {{\n{snippet}\n}});'


def iter_settings(value, path=()):
    """Yield (path, value) for each scalar in `value`, except references to other resources."""
    if isinstance(value, dict):
        qualifier = value.get("IndexName") or value.get("Region") or value.get("ScalableDimension") or ""
        for name, child in value.items():
            yield from iter_settings(child, (*path, qualifier, name))
    elif isinstance(value, list):
        for child in value:
            yield from iter_settings(child, path)
    elif value is not None and not {"ResourceId", "ScalingTargetId"} & set(path):
        yield path, value


def check_cdk(work_directory, forms):
    """Check that each CDK snippet compiles, and synthesizes every value of the CloudFormation snippet."""
    names = {case: case.replace(" ", "-") for case in forms}
    stacks = [build_cdk_stack(names[case], form) for case, form in forms.items()]
    (work_directory / "app.ts").write_text("\n".join([CDK_APP, *stacks, "app.synth();"]))
    options = ["--strict", "--skipLibCheck", "--target", "esnext", "--module", "nodenext"]
    run_command(TOOLS_DIRECTORY / "node_modules/.bin/tsc", *options, "app.ts", cwd=work_directory)
    run_command("node", "app.js", cwd=work_directory)

    for case, name in names.items():
        synthesized = json.loads((work_directory / f"out/{name}.template.json").read_text())["Resources"]
        expected = parse_snippet(forms[case].cloudformation)
        missing = set(iter_settings(list(expected.values()))) - set(iter_settings(list(synthesized.values())))
        # TableV2 does not support these properties.
        is_table_v2 = forms[case].resource_type is TableResourceType.GLOBAL_TABLE
        unsupported = {"ScaleInCooldown", "ScaleOutCooldown", "DisableScaleIn"} if is_table_v2 else set()
        if missing := [(path, value) for path, value in missing if path[-1] not in unsupported]:
            raise SystemExit(f"Case {case!r}: the synthesized template lacks {missing}.")


def iter_terraform_snippets():
    """Yield each case's snippet, once for each way of declaring an index that it has a form for."""
    for case in CASES.values():
        shared_code, forms = split_forms(render_snippets(*case).terraform)
        yield from (shared_code + code for code in forms.values() or [""])


def build_terraform_resources(case_index, snippet):
    """Return `snippet` with its `# ...` placeholders filled in, and `case_index` in its addresses."""
    snippet = re.sub(r'("your_table" \{\s+)# \.\.\.', rf"\1{TERRAFORM_TABLE}", snippet)
    snippet = re.sub(r"(index_name = .*\s+)# \.\.\.", rf"\1{TERRAFORM_INDEX_RESOURCE}", snippet)
    snippet = snippet.replace("# ...", TERRAFORM_INDEX)
    snippet = re.sub(r'^(resource "\w+" ")', rf"\1case{case_index}_", snippet, flags=re.MULTILINE)
    return snippet.replace("= aws_appautoscaling_target.", f"= aws_appautoscaling_target.case{case_index}_")


def check_terraform(work_directory, snippets):
    plugins = TOOLS_DIRECTORY / "tofu/plugins"
    [provider] = plugins.glob("*/hashicorp/aws")
    source = f'aws = {{ source = "{provider.relative_to(plugins)}" }}'
    blocks = [build_terraform_resources(case_index, snippet) for case_index, snippet in enumerate(snippets)]
    (work_directory / "main.tf").write_text(
        "\n".join([f"terraform {{\nrequired_providers {{\n{source}\n}}\n}}", *blocks])
    )
    run_command(TOFU_PATH, "init", "-no-color", "-plugin-dir", plugins, cwd=work_directory)
    run_command(TOFU_PATH, "validate", "-no-color", cwd=work_directory)


def main():
    install_tools()
    forms, terraform_snippets = dict(iter_snippet_forms()), list(iter_terraform_snippets())
    # Work inside TOOLS_DIRECTORY, so that node resolves its node_modules.
    with tempfile.TemporaryDirectory(dir=TOOLS_DIRECTORY) as work_directory:
        check_cdk(Path(work_directory), forms)
        check_terraform(Path(work_directory), terraform_snippets)
    table_v2_count = sum(form.resource_type is TableResourceType.GLOBAL_TABLE for form in forms.values())
    print(f"The CDK accepts all {len(forms)} snippets, of which {table_v2_count} are for TableV2.")
    print(f"OpenTofu accepts all {len(terraform_snippets)} snippets.")


if __name__ == "__main__":
    main()

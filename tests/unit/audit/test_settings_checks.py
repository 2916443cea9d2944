"""Tests of the checks on a template's settings, without traffic data."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.template_builders import (
    GENERATED_DIRECTORY,
    INDEX_RESOURCE_ID,
    SUSPENDED_SCALE_OUT,
    build_index,
    build_on_demand_table,
    build_on_demand_throughput,
    build_table,
    build_template,
    build_write_scaling,
)
from throttle_doctor import api

# Each value is the resources, and the expected risk, severity and text of the first suggested edit.
CASES = {
    "a plain table": (build_table(), None),
    "on-demand": (build_on_demand_table(500, indexes=[build_index(**build_on_demand_throughput(500))]), None),
    "an index like its table": (build_table(indexes=[build_index(100)]), None),
    "an index a little below": (
        build_table(indexes=[build_index(51)]),
        "index_below_table low WriteCapacityUnits to 100",
    ),
    "an index at half": (
        build_table(indexes=[build_index(50)]),
        "index_below_table medium WriteCapacityUnits to 100",
    ),
    "a fixed index on a scaled table": (
        build_table(indexes=[build_index(100)]) | build_write_scaling(100, 900),
        "index_below_table medium auto scaling from 100 to 900",
    ),
    "an index with a lower scaling maximum": (
        build_table(indexes=[build_index(5)])
        | build_write_scaling(5, 900)
        | build_write_scaling(5, 90, resource_id=INDEX_RESOURCE_ID),
        "index_below_table medium indexTarget.MaxCapacity to 900",
    ),
    "both scaled alike": (
        build_table(indexes=[build_index(5)])
        | build_write_scaling(5, 90)
        | build_write_scaling(5, 90, resource_id=INDEX_RESOURCE_ID),
        None,
    ),
    "an index with a lower maximum": (
        build_on_demand_table(500, indexes=[build_index(**build_on_demand_throughput(50))]),
        "index_below_table medium MaxWriteRequestUnits to 500",
    ),
    "only the index has a maximum": (
        build_on_demand_table(indexes=[build_index(**build_on_demand_throughput(50))]),
        "index_below_table low",
    ),
    "no policy": (
        build_table() | build_write_scaling(5, 90, has_policy=False),
        "no_scaling_policy medium target a policy",
    ),
    "no policy, and no range": (build_table() | build_write_scaling(90, 90, has_policy=False), None),
    "suspended": (
        build_table() | build_write_scaling(5, 90, **SUSPENDED_SCALE_OUT),
        "autoscaling_suspended medium suspended state",
    ),
    "five units": (build_table(write=5), "starter_capacity low BillingMode to PAY_PER_REQUEST"),
    "six units": (build_table(write=6), None),
    "five units, auto scaled": (build_table(write=5) | build_write_scaling(5, 90), None),
    "auto scaled up to five": (build_table(write=5) | build_write_scaling(1, 5), "starter_capacity low"),
    "at the default quota": (build_table(write=40_000), None),
    "above the default quota": (build_table(write=40_001), "above_default_quota low"),
    "auto scaling alone": (build_write_scaling(5, 90, resource_id="table/orders/index/by-status"), None),
}


@pytest.mark.parametrize("case", CASES)
def test_settings_checks_at_boundaries(tmp_path, case):
    resources, expected = CASES[case]
    (path := tmp_path / "template.json").write_text(json.dumps(build_template(resources)))
    report = api.audit(template=path, offline=True)
    assert (report.tables, report.gaps) == (1, [])
    assert [f"{risk.risk} {risk.severity}" for risk in report.risks] == (
        [" ".join(expected.split()[:2])] if expected else []
    )
    if expected and (edit := " ".join(expected.split()[2:])):
        assert edit in report.risks[0].remedies[0].details[0]


def test_offline_audit_needs_no_credentials_region_or_boto3():
    script = "import sys; sys.modules['botocore'] = None; from throttle_doctor.cli.main import main; main()"
    environment = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    arguments = [
        "audit",
        "--template",
        GENERATED_DIRECTORY / "cdk-risky.json",
        "--offline",
        "--fail-on",
        "medium",
    ]
    process = subprocess.run(
        [sys.executable, "-c", script, *arguments], env=environment, capture_output=True, text=True
    )
    assert (process.returncode, process.stderr) == (1, "")
    assert "index by-status takes at most 50 WCU, and the table takes 200" in process.stdout

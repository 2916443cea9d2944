"""Tests that the selftest documentation matches the code."""

import re

from tests.support.paths import ROOT
from throttle_doctor.formatting import format_duration
from throttle_doctor.selftest.assumptions import ASSUMPTIONS
from throttle_doctor.selftest.steps import STEPS

DOCS = ROOT / "docs"


def test_docs_list_same_assumption_names_and_claims():
    page = (DOCS / "unconfirmed.md").read_text()
    section = page.partition("## What `selftest` settles")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| `(.+?)` \| (.*) \|$", section, re.MULTILINE)
    assert dict(rows) == {name: claim for name, (claim, _) in ASSUMPTIONS.items()}


def test_docs_list_each_step_with_timeout():
    page = (DOCS / "first-deploy.md").read_text()
    for step in STEPS:
        prerequisite_suffix = f" after `{step.prerequisite}`" if step.prerequisite else ""
        assert f"| `{step.name}` | {format_duration(step.timeout)}{prerequisite_suffix} |" in page

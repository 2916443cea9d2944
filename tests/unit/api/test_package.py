import inspect
import pydoc
import subprocess
import sys
from typing import get_args, get_type_hints

import boto3
import pytest

from scripts.json_schemas import API_CALLS
from throttle_doctor import api


@pytest.mark.parametrize("name", api.__all__)
def test_api_loads_every_exported_name(name):
    assert getattr(api, name).__name__.rpartition(".")[2] == name
    assert name in dir(api)


@pytest.mark.parametrize("call", [*API_CALLS.values(), api.collect_evidence, api.load_evidence])
def test_api_exports_every_return_type(call):
    return_type = get_type_hints(call, localns={"boto3": boto3})["return"]
    assert all(
        getattr(api, member_type.__name__) is member_type
        for member_type in get_args(return_type) or [return_type]
    )


@pytest.mark.parametrize(
    "call",
    [
        *API_CALLS.values(),
        api.collect_evidence,
        api.load_evidence,
        api.command,
        api.Collected.diagnose,
        api.Collected.save,
    ],
)
def test_api_call_supports_signature_and_help(call):
    """Both evaluate annotations, so an unquoted name that is imported only for type checking would fail."""
    help_text = pydoc.render_doc(call, renderer=pydoc.plaintext)
    assert all(name in help_text for name in inspect.signature(call).parameters)
    assert inspect.getdoc(call).splitlines()[0] in help_text


def test_api_raises_attribute_error_for_unknown_name():
    assert not hasattr(api, "diagnoze")


def test_api_offline_functions_import_no_botocore_click_or_rich():
    script = (
        "import sys; from throttle_doctor import api; "
        "api.explain('ThrottlingException'); "
        "api.load_evidence('tests/fixtures/stored/1d10534/evidence.json').diagnose(); "
        "print(*{'botocore', 'click', 'rich'} & set(sys.modules))"
    )
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout.strip() == b""
    )

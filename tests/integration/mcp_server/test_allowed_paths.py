import json
import os

import pytest

from tests.support.error_samples import HOT_KEY_ERROR
from tests.support.mcp_stdio_client import TEMPLATE
from throttle_doctor.errors import BadInput
from throttle_doctor.mcp_server.allowed_paths import AllowedDirectories, get_default_directories

SECRET = "hunter2-not-a-real-secret"
FILE_ARGUMENT_BUILDERS = {
    "explain": lambda name: {"files": [name]},
    "diagnose": lambda name: {"evidence_file": name},
    "audit": lambda name: {"template": name, "offline": True},
}


def test_file_path_may_be_relative_or_absolute(mcp_client, project_directory):
    (project_directory / "logs").mkdir()
    (log := project_directory / "logs/app.log").write_text(HOT_KEY_ERROR)
    assert mcp_client.call_for_json("explain", files=["logs/app.log", str(log)])["errors"] == 1


def test_explain_tool_rejects_empty_log_unless_another_has_content(mcp_client, project_directory):
    (project_directory / "new.log").touch()
    (project_directory / "old.log").write_text(HOT_KEY_ERROR)
    assert "The log is empty" in mcp_client.call_for_error("explain", files=["new.log"])
    assert mcp_client.call_for_json("explain", files=["new.log", "old.log"])["errors"] == 1


@pytest.mark.parametrize("tool", FILE_ARGUMENT_BUILDERS)
@pytest.mark.parametrize("name", ["../project-2/app.log", "{outside}", "link.log", "../project-2/gone.log"])
def test_file_outside_allowed_directories_is_rejected_even_if_missing(
    mcp_client, project_directory, tool, name
):
    (sibling_directory := project_directory.with_name("project-2")).mkdir()
    (outside := sibling_directory / "app.log").write_text(HOT_KEY_ERROR)
    (project_directory / "link.log").symlink_to(outside)
    assert "--allow DIRECTORY" in mcp_client.call_for_error(
        tool, **FILE_ARGUMENT_BUILDERS[tool](name.format(outside=outside))
    )


@pytest.mark.parametrize(
    "name", ["gone.log", "", "pipe", "loop", "a\0b", "x" * 5_000], ids=lambda name: name[:8]
)
def test_resolve_file_accepts_only_regular_files(project_directory, name):
    os.mkfifo(project_directory / "pipe")
    (project_directory / "loop").symlink_to("loop")
    with pytest.raises(BadInput, match=r"no file at|not a usable path"):
        AllowedDirectories([project_directory]).resolve_file(name)


@pytest.mark.parametrize("tool", FILE_ARGUMENT_BUILDERS)
@pytest.mark.parametrize(
    "content",
    [
        f"PASSWORD={SECRET}\n",
        f"password: [{SECRET}\nnext: }}",
        f"password: !{SECRET} x",
        f"password: *{SECRET}",
        f"{SECRET}: 1\n{SECRET}: 2",
        f"password: !!{SECRET} x",
        json.dumps({SECRET: SECRET}),
        json.dumps({"format_version": "1.2", "resource_changes": [{"change": {"actions": SECRET}}]}),
        f"Parameters: {{Password: {{Default: {SECRET}, NoEcho: true}}}}\n{TEMPLATE}",
        f"{TEMPLATE}  Worker: {{Type: AWS::Lambda::Function, Properties: {{Environment: {SECRET}}}}}",
        json.dumps({"format_version": SECRET}),
        json.dumps({"format_version": 1, "evidence": [{"gaps": [{"source": SECRET}]}]}),
        f"INFO token={SECRET}\nERROR token={SECRET} {HOT_KEY_ERROR}",
    ],
)
def test_tool_response_never_contains_file_contents(mcp_client, project_directory, tool, content):
    (project_directory / "file").write_text(content)
    assert SECRET not in mcp_client.call_tool(tool, **FILE_ARGUMENT_BUILDERS[tool]("file")).content[0].text


def test_default_directories_exclude_home_and_its_ancestors(project_directory, monkeypatch):
    monkeypatch.setenv("HOME", str(project_directory.parent))
    for directory, expected in [
        (project_directory, [project_directory]),
        (project_directory.parent, []),
        ("/", []),
    ]:
        monkeypatch.chdir(directory)
        assert get_default_directories() == expected
    with pytest.raises(BadInput, match="may read no files"):
        AllowedDirectories([]).resolve_file("app.log")

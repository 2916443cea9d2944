"""Stored and published names never change with the Python identifiers behind them.

wire-names.txt is edited by hand and is not a snapshot, so `--snapshot-update` cannot accept a break.
Add a new name to it. Never change or remove one: users' items, files and programs depend on it.
"""

import inspect
import json
from annotationlib import Format

import click
import msgspec.inspect as type_info
import pytest

from tests.support.paths import FIXTURES
from throttle_doctor import api
from throttle_doctor.audit.deploy.settings_checks import SETTINGS_CHECKS
from throttle_doctor.cli.main import main
from throttle_doctor.diagnosis.causes.catalog import CAUSES
from throttle_doctor.diagnosis.factors import FACTORS
from throttle_doctor.handlers.jobs import AnalyzeTableJob, ResolveOwnerJob, SweepSpokeJob
from throttle_doctor.handlers.settings import AppSettings
from throttle_doctor.handlers.table_analysis import JobResult
from throttle_doctor.incidents.history import IncidentHistory
from throttle_doctor.incidents.incident import Incident
from throttle_doctor.incidents.lifecycle import CloseReason
from throttle_doctor.incidents.mutes import Mute
from throttle_doctor.incidents.spokes import SpokeAccount
from throttle_doctor.mcp_server.tools import TOOLS
from throttle_doctor.model.messages import Message
from throttle_doctor.model.serialization import _EvidenceFile
from throttle_doctor.notifications.render.event import IncidentEventDetail
from throttle_doctor.risks.checks import CHECKS
from throttle_doctor.selftest.report import SelftestReport
from throttle_doctor.storage.outbox import DispatcherState

ENCODED_TYPES = {
    "diagnose": api.Diagnosis,
    "explain": api.Explanation,
    "audit": api.Report,
    "plan:launch": api.Launch,
    "plan:scan": api.Scan,
    "plan:statement": api.OneStatement,
    "findings:list": api.Listing,
    "findings:show": api.WholeIncident,
    "findings:summary": api.Ranking,
    "spokes": api.SpokeList,
    "selftest": SelftestReport,
    "prices": api.Prices,
    "evidence": _EvidenceFile,
    "item:incident": Incident,
    "item:history": IncidentHistory,
    "item:mute": Mute,
    "item:message": Message,
    "item:lease": DispatcherState,
    "item:account": SpokeAccount,
    "queue": AnalyzeTableJob | SweepSpokeJob | ResolveOwnerJob,
    "event": IncidentEventDetail,
    "event:closed_because": CloseReason,
    "invocation": JobResult,
    "environment": AppSettings,
    **{f"mcp:{tool.name}": tool for tool in TOOLS},
}


def iter_named_types(node, path, ancestors=()):
    """Yield the JSON path, class and encoded names of each struct and enum under `node`."""
    match node:
        case type_info.EnumType(cls=cls):
            yield path, cls, [json.dumps(member.value) for member in cls]
        case type_info.StructType() | type_info.NamedTupleType() | type_info.DataclassType():
            if node.cls in ancestors:  # a remedy's `step_down` is a remedy
                return
            if tag := getattr(node, "tag", None):
                path += f"[{node.tag_field}={tag}]"
            yield path, node.cls, [field.encode_name for field in node.fields]
            for field in node.fields:
                yield from iter_named_types(field.type, f"{path}.{field.encode_name}", (*ancestors, node.cls))
        case type_info.DictType():
            yield from iter_named_types(node.key_type, f"{path}.<key>", ancestors)
            yield from iter_named_types(node.value_type, path, ancestors)
        case type_info.UnionType(types=children) | type_info.TupleType(item_types=children):
            for child in children:
                yield from iter_named_types(child, path, ancestors)
        case type_info.CollectionType(item_type=child) | type_info.Metadata(type=child):
            yield from iter_named_types(child, path, ancestors)


def iter_commands(command, path):
    """Yield the path, the command and its options, for `command` and each of its subcommands."""
    options = [parameter for parameter in command.params if isinstance(parameter, click.Option)]
    yield path, command, [name for option in options for name in (*option.opts, *option.secondary_opts)]
    if isinstance(command, click.Group):
        for name in command.list_commands(None):
            yield from iter_commands(command.get_command(None, name), f"{path} {name}")


def iter_public_names():
    for path, encoded_type in ENCODED_TYPES.items():
        yield from iter_named_types(type_info.type_info(encoded_type), path)
    yield from iter_commands(main, "throttle-doctor")
    yield "api", "api", api.__all__
    calls = {name: getattr(api, name) for name in api.__all__}
    calls |= {f"findings.{name}": getattr(api.findings, name) for name in ("list", "show", "summary")}
    for name, call in calls.items():
        if inspect.isfunction(call):
            yield f"api.{name}()", call, inspect.signature(call, annotation_format=Format.STRING).parameters
    yield "cause ids", "causes", [cause.id for cause in CAUSES]
    yield "factor ids", "factors", FACTORS
    yield "risk ids", "risks", [check.id for check in CHECKS]
    yield "risk ids without traffic", "settings risks", [check.id for check in SETTINGS_CHECKS]


@pytest.fixture(scope="module")
def pinned_names():
    lines = (FIXTURES / "wire-names.txt").read_text().splitlines()
    return {path: names.strip() for path, _, names in (line.partition(" ->") for line in lines)}


def test_pinned_names_are_unchanged(pinned_names):
    actual_names = {path: " ".join(names) for path, _, names in iter_public_names()}
    assert {path: actual_names.get(path) for path in pinned_names} == pinned_names


def test_every_encoded_type_is_pinned_at_one_of_its_paths(pinned_names):
    rows = list(iter_public_names())
    pinned_owners = {owner for path, owner, _ in rows if path in pinned_names}
    assert [path for path, owner, _ in rows if owner not in pinned_owners] == []

"""Generates schemas/ from the result types: a JSON Schema for each command's --json and for the event."""

import json
from pathlib import Path
from typing import Any, get_args, get_type_hints

import boto3
import msgspec

from throttle_doctor import api
from throttle_doctor.notifications.render.event import IncidentEventDetail

SCHEMA_DIRECTORY = Path(__file__).parent.parent / "schemas"

API_CALLS = {
    "diagnose": api.diagnose,
    "explain": api.explain,
    "audit": api.audit,
    "plan": api.plan,
    "spokes": api.spokes,
    "findings-list": api.findings.list,
    "findings-mutes": api.findings.mutes,
    "findings-show": api.findings.show,
    "findings-summary": api.findings.summary,
}


def render_schema_files() -> dict[str, str]:
    schemas = {"event": _build_schema("The detail of an Incident Update event", IncidentEventDetail)}
    for name, call in API_CALLS.items():
        result_type = get_type_hints(call, localns={"boto3": boto3})["return"]
        schemas[name] = _build_schema(f"throttle-doctor {name.replace('-', ' ')} --json", result_type)
    return {f"{name}.json": json.dumps(schema, indent=2) + "\n" for name, schema in schemas.items()}


def _build_schema(title: str, result_type: Any) -> dict[str, object]:
    schemas, definitions = msgspec.json.schema_components(get_args(result_type) or [result_type])
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": title,
        **(schemas[0] if len(schemas) == 1 else {"anyOf": schemas}),
        "$defs": definitions,
    }


if __name__ == "__main__":
    SCHEMA_DIRECTORY.mkdir(exist_ok=True)
    for name, text in render_schema_files().items():
        (SCHEMA_DIRECTORY / name).write_text(text)

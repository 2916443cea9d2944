"""Summarizes a result for a model: the non-empty fields of --json, with remedies as text."""

from collections.abc import Mapping
from datetime import datetime
from functools import cache
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from throttle_doctor.model.finding import Finding
from throttle_doctor.model.remedy import Remedy
from throttle_doctor.notifications.render.parts import format_part
from throttle_doctor.notifications.render.remedy import build_remedy_parts

InfrastructureFormat = Literal["cloudformation", "cdk", "terraform"]

# Ten table ARNs in one command, or a remedy for a table with a few indexes, are well within this length.
MAX_TEXT_LENGTH = 4_000

# `brief` repeats the summary. `reveal_keys` is a call that would expose key values to the model.
_OMITTED_FINDING_FIELDS = ("brief", "reveal_keys")
_COMMANDS_OMITTED_TEXT = "Its commands are too many to give here. The command line prints them."
_CODE_OMITTED_TEXT = "The code is too long to give here. The command line prints it with --json."


def summarize_result(value: Any, infrastructure: InfrastructureFormat | None = None) -> Any:
    """Convert `value` to JSON-compatible data without key values.

    `infrastructure` selects the code snippet to include with each remedy.
    """
    match value:
        case Remedy():
            return _summarize_remedy(value, infrastructure)
        case Finding():
            fields = _get_nonempty_fields(value.mask_keys())
            included_fields = {
                name: field_value
                for name, field_value in fields.items()
                if name not in _OMITTED_FINDING_FIELDS
            }
            return summarize_result(included_fields, infrastructure)
        case Struct():
            return summarize_result(_get_nonempty_fields(value), infrastructure)
        case Mapping():
            return {key: summarize_result(item, infrastructure) for key, item in value.items()}
        case list() | tuple():
            return [summarize_result(item, infrastructure) for item in value]
        case str():
            return truncate_text(value)
        case float():
            return round(value, 2) if abs(value) >= 1 else float(f"{value:.3g}")
        case datetime():
            return msgspec.to_builtins(value.replace(microsecond=0))
        case _:
            return msgspec.to_builtins(value)


def truncate_text(text: str) -> str:
    return text if len(text) <= MAX_TEXT_LENGTH else f"{text[:MAX_TEXT_LENGTH]}... (cut short)"


def _summarize_remedy(remedy: Remedy, infrastructure: InfrastructureFormat | None) -> dict[str, str]:
    """Join the steps into one string, so that truncation never separates a command from its cautions."""
    steps = _format_steps(remedy)
    if len(steps) > MAX_TEXT_LENGTH:
        steps = f"{_COMMANDS_OMITTED_TEXT}\n{_format_steps(replace(remedy, calls=(), step_down=(), undo=()))}"
    summary = {"steps": truncate_text(steps)}
    if infrastructure and remedy.infrastructure:
        code = getattr(remedy.infrastructure, infrastructure)
        summary[infrastructure] = code if len(code) <= MAX_TEXT_LENGTH else _CODE_OMITTED_TEXT
    return summary


def _format_steps(remedy: Remedy) -> str:
    return "\n".join(map(format_part, build_remedy_parts(remedy)))


def _get_nonempty_fields(value: Struct) -> dict[str, Any]:
    """Return the fields of `value`, omitting empty optional ones.

    Required fields are always included, because empty `findings` or `errors` is informative.
    """
    required_names = _get_required_field_names(type(value))
    fields = msgspec.structs.asdict(value)
    return {
        name: field_value
        for name, field_value in fields.items()
        if name in required_names or not _is_empty(field_value)
    }


def _is_empty(value: Any) -> bool:
    if isinstance(value, Struct):
        return not _get_nonempty_fields(value)
    return value is None or value in ("", (), [], {})


@cache
def _get_required_field_names(struct_type: type[Struct]) -> set[str]:
    return {field.name for field in msgspec.structs.fields(struct_type) if field.required}

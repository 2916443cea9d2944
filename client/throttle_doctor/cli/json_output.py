"""Prints a result for --json."""

import json
from typing import Any

import click
import msgspec


def print_json(value: Any) -> None:
    """Print `value` as ASCII-only JSON, which is identical in every code page."""
    click.echo(json.dumps(json.loads(msgspec.json.encode(value)), indent=2))

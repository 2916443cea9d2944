"""Renders nested settings and comments as YAML, HCL or TypeScript."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

# A value is a string, a number, a boolean, RawCode, a Block or a list of Blocks.
type Block = dict[str, Any]
type BlocksByIndex = defaultdict[str | None, Block]  # None is the base table


class Comment(str):
    """A Block key that is rendered as a comment. Its value is ignored."""


class RawCode(str):
    """A value that is rendered verbatim.

    Other strings are quoted, so never wrap user-supplied text in this.
    """


class TypeScriptCall(NamedTuple):
    """A TypeScript call whose last argument is an object."""

    opening: str
    props: Block


def build_comments(*lines: str) -> Block:
    return dict.fromkeys(map(Comment, lines))


def mark_partial(block: Block) -> Block:
    """Return `block` with a leading "..." comment, which stands for other settings that stay unchanged."""
    return build_comments("...") | block


def join_forms(forms: dict[str, str], comment_marker: str, separator: str = "") -> str:
    """Join alternative snippets, each under a heading with its condition. A single form has no heading."""
    if len(forms) == 1:
        return next(iter(forms.values()))
    return f"\n{separator}\n".join(
        f"{comment_marker} === If {condition} ===\n{code}" for condition, code in forms.items()
    )


def render_yaml(block: Block) -> Iterator[str]:
    for name, value in block.items():
        if isinstance(name, Comment):
            yield f"# {name}"
        elif isinstance(value, dict):
            yield f"{name}:"
            yield from _indent_lines(render_yaml(value))
        elif isinstance(value, list):
            yield f"{name}:"
            for first, *rest in map(render_yaml, value):
                yield from _indent_lines([f"- {first}", *_indent_lines(rest)])
        else:
            yield f"{name}: {format_literal(value)}"


def render_hcl(block: Block) -> Iterator[str]:
    for name, value in block.items():
        if isinstance(name, Comment):
            yield f"# {name}"
        elif isinstance(value, dict | list):
            for nested in [value] if isinstance(value, dict) else value:
                yield from [f"{name} {{", *_indent_lines(render_hcl(nested)), "}"]
        else:
            # Escape the two sequences that start a template inside an HCL string.
            yield f"{name} = " + format_literal(value).replace("${", "$${").replace("%{", "%%{")


def render_typescript(value: Any, prefix: str = "", suffix: str = "") -> Iterator[str]:
    if isinstance(value, TypeScriptCall):
        yield from render_typescript(value.props, prefix + value.opening, ")" + suffix)
    elif isinstance(value, dict):
        yield from [prefix + "{", *_indent_lines(_render_properties(value)), "}" + suffix]
    elif isinstance(value, list):
        items = (line for item in value for line in render_typescript(item, suffix=","))
        yield from [prefix + "[", *_indent_lines(items), "]" + suffix]
    else:
        yield prefix + format_literal(value) + suffix


def _render_properties(block: Block) -> Iterator[str]:
    for name, value in block.items():
        if isinstance(name, Comment):
            yield f"// {name}"
        else:
            yield from render_typescript(value, f"{name}: ", ",")


def format_literal(value: str | float) -> str:
    """Format `value` as a literal. YAML, HCL and TypeScript all accept JSON's strings and booleans."""
    if isinstance(value, RawCode):
        return value
    return json.dumps(value) if isinstance(value, str | bool) else str(value).removesuffix(".0")


def _indent_lines(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]

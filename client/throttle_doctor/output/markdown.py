"""Formats a post-mortem as Markdown, for a ticket or a wiki."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from throttle_doctor.formatting import escape_unprintable, format_datetime
from throttle_doctor.model.finding import Finding
from throttle_doctor.notifications.render.finding import build_finding_sections
from throttle_doctor.notifications.render.parts import Bullet, Command, Link, Part, format_part
from throttle_doctor.notifications.render.remedy import build_remedy_parts
from throttle_doctor.report.postmortem import EPISODE_COLUMNS, PostMortem

# Names, keys and alarm names are untrusted text, and must not become markup, links or mentions.
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~#!$]")


def format_markdown(postmortem: PostMortem, findings: Sequence[Finding]) -> str:
    blocks = [
        f"# {_escape_markup(postmortem.title)}",
        "\n".join(f"- {_escape_markup(fact)}" for fact in postmortem.facts),
    ]
    if postmortem.episodes:
        blocks += ["## Episodes (UTC)", _format_table(EPISODE_COLUMNS, postmortem.episodes)]
    timeline_rows = [(format_datetime(entry.at), entry.text) for entry in postmortem.timeline]
    blocks += ["## Timeline (UTC)", _format_table(("When", "What"), timeline_rows)]
    for sent_at, remedy in postmortem.advice:
        blocks += [f"## Advice sent at {sent_at}", *_format_parts(build_remedy_parts(remedy))]
    if postmortem.caption:
        blocks += ["---", _escape_markup(postmortem.caption)]
    for finding in findings:
        blocks.append(f"## {_escape_markup(f'[{finding.severity}] {finding.table}: {finding.headline}')}")
        for section in build_finding_sections(finding):
            blocks += [f"### {section.heading}"] if section.heading else []
            blocks += _format_parts(section.parts)
    return "\n\n".join(blocks)


def _format_table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    grid = [columns, ["---"] * len(columns), *([_escape_markup(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(row)} |" for row in grid)


def _format_parts(parts: Iterable[Part]) -> Iterator[str]:
    for part_type, group in groupby(parts, type):
        if part_type is Command:
            yield _format_code_block("\n".join(part.text for part in group))
        elif part_type is Bullet:
            yield "\n".join(f"- {_escape_markup(part.text)}" for part in group)
        else:
            yield from map(_format_paragraph, group)


def _format_paragraph(part: Part) -> str:
    return f"[{part.text}]({part.url})" if isinstance(part, Link) else _escape_markup(format_part(part))


def _format_code_block(code: str) -> str:
    fence = "`" * max([3, *(len(backticks) + 1 for backticks in re.findall("`+", code))])
    return f"{fence}sh\n{code}\n{fence}"


def _escape_markup(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", escape_unprintable(text)).replace("@", "@\u200b")

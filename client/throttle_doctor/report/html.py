"""Renders findings as a self-contained HTML report."""

import base64
import hashlib
from collections.abc import Iterator, Sequence
from datetime import timedelta
from itertools import groupby
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from throttle_doctor import formatting
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.finding import Finding
from throttle_doctor.model.limits import WRITE
from throttle_doctor.model.table import CapacityScope, TableRef
from throttle_doctor.notifications.render import parts
from throttle_doctor.notifications.render.finding import build_advice_sections, build_diagnosis_sections
from throttle_doctor.notifications.render.remedy import build_remedy_parts
from throttle_doctor.report import axis, coverage
from throttle_doctor.report.plot import Plot
from throttle_doctor.report.postmortem import PostMortem
from throttle_doctor.report.timeline import build_timelines

# Columns in a full chart, and in an unthrottled scope's strip. They bound the page size for any period.
MAX_CHART_COLUMNS = 180
MAX_STRIP_COLUMNS = 84

# Applies only to a report without findings.
MAX_TABLES_WITH_FULL_CHARTS = 3

_JINJA_ENVIRONMENT = Environment(
    loader=PackageLoader("throttle_doctor.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def _group_parts_by_type(
    section_parts: Sequence[parts.Part],
) -> list[tuple[type[parts.Part], list[parts.Part]]]:
    return [(part_type, list(group)) for part_type, group in groupby(section_parts, type)]


_JINJA_ENVIRONMENT.globals.update(
    formatting=formatting, coverage=coverage, parts=parts, format_scale_label=axis.format_scale_label
)
_JINJA_ENVIRONMENT.filters.update(
    list_caveats=coverage.list_caveats,
    group_by_type=_group_parts_by_type,
    build_remedy_parts=build_remedy_parts,
)


class FindingSection(NamedTuple):
    """The text of one finding: `diagnosis` precedes the charts, and `advice` follows them."""

    finding: Finding
    statistics: list[tuple[str, str]]
    diagnosis: list[parts.Section]
    advice: list[parts.Section]


class TableSection(NamedTuple):
    """The findings and charts of one table."""

    ref: TableRef
    finding_sections: list[FindingSection]
    evidence: Evidence | None  # None for an incident stored without evidence
    charts: Sequence[Plot] = ()
    zoomed_charts: Sequence[Plot] = ()
    strips: Sequence[Plot] = ()


def render_report(
    findings: Sequence[Finding],
    evidence: Sequence[Evidence],
    gaps: Sequence[str] = (),
    postmortem: PostMortem | None = None,
) -> str:
    """Return the HTML report for `findings`, which are sorted worst first.

    `gaps` lists what could not be checked, in addition to the gaps recorded in `evidence`.
    """
    evidence_by_table = {table_evidence.table.ref: table_evidence for table_evidence in evidence}
    refs = dict.fromkeys([*(finding.ref for finding in findings), *evidence_by_table])
    has_full_charts = not findings and len(refs) <= MAX_TABLES_WITH_FULL_CHARTS
    table_sections = [
        _build_table_section(
            ref,
            [finding for finding in findings if finding.ref == ref],
            evidence_by_table.get(ref),
            has_full_charts,
        )
        for ref in refs
    ]
    style = _JINJA_ENVIRONMENT.get_template("report.css").render()
    return _JINJA_ENVIRONMENT.get_template("report.html").render(
        findings=findings,
        throttled_tables=[section for section in table_sections if section.finding_sections],
        unthrottled_tables=[section for section in table_sections if not section.finding_sections],
        has_full_charts=has_full_charts,
        gaps=gaps,
        postmortem=postmortem,
        style=style,
        style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
    )


def _build_table_section(
    ref: TableRef, findings: Sequence[Finding], evidence: Evidence | None, has_full_charts: bool
) -> TableSection:
    finding_sections = [
        FindingSection(
            finding,
            list(_iter_statistics(finding)),
            build_diagnosis_sections(finding),
            build_advice_sections(finding),
        )
        for finding in findings
    ]
    if evidence is None:
        return TableSection(ref, finding_sections, None)
    timelines_by_scope = build_timelines(evidence, findings)
    # Under back pressure, the chart of the table's writes shows that the table itself had headroom.
    featured_scopes = [
        *(finding.scope for finding in findings),
        *(CapacityScope(None, WRITE) for finding in findings if finding.back_pressure),
        *(scope for scope in timelines_by_scope if has_full_charts and not scope.index),
    ]
    featured_timelines = [
        timelines_by_scope.pop(scope)
        for scope in dict.fromkeys(featured_scopes)
        if scope in timelines_by_scope
    ]
    span = axis.compute_full_span(evidence.period, findings)
    zoomed_span = axis.compute_zoomed_span(evidence.period, findings)
    return TableSection(
        ref,
        finding_sections,
        evidence,
        charts=[Plot(timeline, span, MAX_CHART_COLUMNS) for timeline in featured_timelines],
        zoomed_charts=[
            Plot(timeline, zoomed_span, MAX_CHART_COLUMNS) for timeline in featured_timelines if zoomed_span
        ],
        strips=[
            Plot(timeline, span, MAX_STRIP_COLUMNS, scale_to_limit=True)
            for timeline in timelines_by_scope.values()
        ],
    )


def _iter_statistics(finding: Finding) -> Iterator[tuple[str, str]]:
    if not finding.throttle_events:
        return
    duration = finding.last_seen - finding.first_seen + timedelta(minutes=1)
    yield "So far" if finding.ongoing else "First to last throttle", formatting.format_duration(duration)
    if finding.refused_share is not None:
        yield "Attempts refused", formatting.format_percent(finding.refused_share)
    yield "Throttle events", formatting.format_number(finding.throttle_events)
    # Demand is a one-minute average, so it understates bursts that last seconds.
    if finding.demand and finding.demand.high >= (finding.capacity or 0):
        yield "Peak demand, units/s", formatting.format_range(finding.demand.low, finding.demand.high)

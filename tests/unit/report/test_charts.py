import io
import sys
from dataclasses import replace as with_fields

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.support.chart_fixtures import (
    NOW,
    NOW_MINUTE,
    WEEK_MINUTES,
    remove_consumption,
    simulate_hot_key,
    simulate_scenario,
    simulate_week_with_spike,
    with_period,
)
from throttle_doctor.demo.scenario import START, Scenario, ScriptedLoad
from throttle_doctor.demo.scenarios import READS, SCENARIOS, WRITES
from throttle_doctor.demo.simulate import simulate_evidence
from throttle_doctor.diagnosis.diagnose import diagnose_table
from throttle_doctor.model.scaling import RejectionReason, ScalingActivity
from throttle_doctor.model.time_series import to_datetime
from throttle_doctor.notifications.render.commands import command
from throttle_doctor.output import sparklines, terminal
from throttle_doctor.report import axis
from throttle_doctor.report.plot import Plot
from throttle_doctor.report.timeline import build_timelines

THROTTLED_SCENARIOS = [name for name in SCENARIOS if name != "healthy"]


def build_finding_timeline(evidence):
    findings = diagnose_table(evidence)
    return build_timelines(evidence, findings)[findings[0].scope]


def render_chart_lines(evidence, width=80):
    return [line.plain for line in sparklines.render_chart(build_finding_timeline(evidence), width)]


def build_plot(evidence):
    return Plot(build_finding_timeline(evidence), evidence.period.minutes, 180)


@pytest.mark.parametrize(
    "name", ["back-pressure", "capacity-lowered", "provisioned-quota", "hot-key", "decrease-quota"]
)
def test_sparkline_chart_matches_snapshot(name, snapshot):
    assert "\n".join(render_chart_lines(simulate_scenario(name))) == snapshot


@pytest.mark.parametrize("name", THROTTLED_SCENARIOS)
def test_sparkline_chart_fits_terminal_width(name):
    timeline = build_finding_timeline(simulate_scenario(name))
    for width in (32, 45, 79, 80, 200):
        chart = sparklines.render_chart(timeline, width)
        assert 4 <= len(chart) <= 6
        assert all(line.cell_len <= width and not line.plain.startswith(" ") for line in chart)
    assert sparklines.render_chart(timeline, 31) == []


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("under-provisioned", "Provisioned capacity: 500"),
        ("autoscaling-lag", "Provisioned capacity: 200 to 590"),
        ("hot-key", "Ceiling of each partition: 1,000"),
        ("hot-partition", "Ceiling of each partition: 3,000"),
        ("on-demand-ramp", "Warm throughput: 4,000"),
        ("on-demand-cap", "On-demand maximum: 500"),
        ("table-quota", "Per-table quota: 40,000"),
        ("micro-bursts", "Provisioned capacity: 150"),
        ("unexplained", "Provisioned capacity: 20,000, off the chart"),
    ],
)
def test_plot_draws_exceeded_limit_first_with_its_label(name, label):
    assert next(build_plot(simulate_scenario(name)).limit_shapes).label == label


def test_plot_draws_both_throttle_reasons_of_one_scope():
    load = ScriptedLoad({START: 300, -14: 2_600}, capacity=1_800, hot_demand={START: 0, -30: 1_500})
    plot = build_plot(simulate_evidence(Scenario(loads={WRITES: load}), NOW))
    assert [shape.label for shape in plot.throttle_shapes] == [
        "ProvisionedThroughputExceeded",
        "KeyRangeThroughputExceeded",
    ]
    assert "Ceiling of each partition: 1,000" in [shape.label for shape in plot.limit_shapes]


def test_plot_labels_unreported_reason_as_inferred():
    evidence = simulate_evidence(with_fields(SCENARIOS["under-provisioned"], reason_metrics=False), NOW)
    assert [shape.label for shape in build_plot(evidence).throttle_shapes] == [
        "ProvisionedThroughputExceeded (inferred)"
    ]


@pytest.mark.parametrize("name", THROTTLED_SCENARIOS)
def test_timeline_counts_each_throttle_event_once(name):
    evidence = simulate_scenario(name)
    drawn_event_count = sum(
        sum(series.events.values()) for series in build_finding_timeline(evidence).throttles
    )
    assert drawn_event_count == diagnose_table(evidence)[0].throttle_events


def test_charts_draw_missing_minutes_as_gap():
    evidence = remove_consumption(simulate_scenario("back-pressure"), -45, -30)
    plot = build_plot(evidence)
    assert [(gap.x, gap.width) for gap in plot.missing_intervals] == [(25, 25)]
    assert plot.consumption_paths[1].count("M") == 2  # the path has two segments
    assert render_chart_lines(evidence)[1][10:70].index("·" * 15) == 15


def test_timeline_deduplicates_rejection_and_ranks_it_above_capacity_change():
    evidence = simulate_scenario("autoscaling-lag")
    rejection = ScalingActivity(WRITES, to_datetime(NOW_MINUTE - 8), 900, RejectionReason.TABLE_QUOTA)
    timeline = build_finding_timeline(
        replace(evidence, scaling_activities=(*evidence.scaling_activities, rejection, rejection))
    )
    assert [annotation.text for annotation in timeline.annotations] == [
        "A change to 900 WCU was refused by the per-table quota.",
        "Auto scaling raised capacity from 200 to 410 WCU.",
        "Auto scaling raised capacity from 410 to 590 WCU.",
    ]
    assert timeline.select_markers(
        [range(NOW_MINUTE - 60, NOW_MINUTE - 5), range(NOW_MINUTE - 5, NOW_MINUTE)]
    ) == ["refused", "up"]


def test_week_chart_preserves_peak_and_sparkline_zooms_to_it():
    evidence = simulate_week_with_spike()
    plot = build_plot(evidence)
    assert len(plot.consumed_peaks) == 180
    assert max(plot.consumed_peaks) == max(plot.timeline.traffic.rate.values()) > 2_000
    assert "20:00" in render_chart_lines(evidence)[-1]


def test_compute_full_span_extends_short_period_to_incident_start():
    evidence = with_period(simulate_scenario("back-pressure"), 5)
    assert axis.compute_full_span(evidence.period, diagnose_table(evidence)) == range(
        NOW_MINUTE - 30, NOW_MINUTE
    )


@given(st.integers(0, 3_000), st.integers(axis.MIN_SPAN_MINUTES, WEEK_MINUTES + 181), st.integers(12, 180))
def test_axis_columns_partition_span_and_tick_count_is_bounded(offset, length, max_columns):
    span = range(NOW_MINUTE + offset, NOW_MINUTE + offset + length)
    columns = axis.split_into_columns(span, max_columns)
    assert len(columns) <= max_columns
    assert [minute for column in columns for minute in column] == list(span)
    assert 2 <= len(axis.compute_ticks(span, 6)) <= 7


@pytest.mark.parametrize(
    ("value", "text"),
    [(0, "0"), (0.5, "0.5"), (659.4, "659"), (999.7, "1k"), (15_640, "15.6k"), (1.2e6, "1.2M")],
)
def test_format_scale_label_abbreviates_value(value, text):
    assert axis.format_scale_label(value) == text


def test_piped_output_has_chart_after_summary_and_unwrapped_commands(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "50")
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    evidence = simulate_scenario("back-pressure")
    findings = diagnose_table(evidence)
    terminal.print_findings(findings, [evidence])
    output = capsys.readouterr().out
    assert (
        output.index("Confidence")
        < output.index("\n".join(render_chart_lines(evidence, 50)))
        < output.index("WHY")
    )
    assert f"\n  {command(findings[0].remedies[0].calls[0])}\n" in output
    assert "\x1b" not in output


def test_print_findings_uses_ascii_chart_for_ascii_stream(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(raw := io.BytesIO(), "ascii", write_through=True))
    evidence = simulate_scenario("back-pressure")
    terminal.print_findings(diagnose_table(evidence), [evidence])
    assert b"#####" in raw.getvalue()


def test_print_findings_omits_chart_without_evidence_or_index(capsys):
    findings = diagnose_table(simulate_scenario("back-pressure"))
    for evidence in ([], [simulate_evidence(Scenario(indexes=()), NOW)]):
        terminal.print_findings(findings, evidence)
        output = capsys.readouterr().out
        assert "DO THIS" in output
        assert "\nUsed " not in output


def test_print_findings_escapes_control_characters_in_attribute_name(capsys):
    evidence = simulate_hot_key("k", "id\x1b[2J\n  aws oops")
    terminal.print_findings(diagnose_table(evidence), [evidence])
    assert r"id\x1b[2J\n  aws oops" in capsys.readouterr().out


def test_plot_scales_idle_strip_to_limit():
    evidence = simulate_scenario("hot-key")
    reads = build_timelines(evidence, [])[READS]
    assert Plot(reads, evidence.period.minutes, 84, scale_to_limit=True).units_axis_max >= 12_000


@pytest.mark.parametrize("gap_minutes", [60, 119, 125, 300])
@pytest.mark.parametrize(("earlier", "later"), [(900, 300), (300, 900)])
def test_plot_draws_both_episodes_regardless_of_spacing_and_order(earlier, later, gap_minutes):
    demand = {START: 100, -50 - gap_minutes: earlier, -40 - gap_minutes: 100, -40: later, -30: 100}
    scenario = Scenario(loads={WRITES: ScriptedLoad(demand, capacity=150)}, minutes=400, burst_seconds=0)
    evidence = with_period(simulate_evidence(scenario, NOW), 400)
    plot = build_plot(evidence)
    assert len(plot.throttled_intervals) == 2
    assert plot.demand_shape
    assert diagnose_table(evidence)[0].first_seen in map(to_datetime, plot.timeline.demand[0])


def test_table_timeline_excludes_duplicate_events_from_index():
    evidence = simulate_evidence(SCENARIOS["back-pressure"], NOW)
    assert evidence.get_metrics(WRITES).get_events()
    assert build_timelines(evidence, ())[WRITES].throttles == []

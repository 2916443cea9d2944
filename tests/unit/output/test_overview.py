import pytest
from msgspec.structs import replace

from tests.support.incident_scenario import ORDERS, START, make_finding, make_rejection_finding
from throttle_doctor.output.overview import MAX_SUMMARY_ROWS, MAX_TABLES_IN_DETAIL, print_overview


def make_findings(table_count):
    return [
        make_finding(table=replace(ORDERS, name=f"t{index}"), refused_share=0.25)
        for index in range(table_count)
    ]


def test_overview_omits_summary_for_single_table(capsys):
    print_overview([make_finding(), make_finding(index="by-status")], [])
    assert capsys.readouterr().out.startswith("[medium] orders: ")


def test_overview_summary_has_one_row_per_finding(capsys):
    print_overview(
        [*make_findings(1), make_finding(index="by-status", ongoing=False), make_rejection_finding(START)], []
    )
    assert capsys.readouterr().out.splitlines()[:6] == [
        "3 findings on 2 tables, worst first",
        "SEVERITY  TABLE   THROTTLED                  REFUSED  STATE    CAUSE",
        "medium    t0      writes on the table        25%      ongoing  under_provisioned",
        "medium    orders  writes on index by-status  -        over     under_provisioned",
        "medium    orders  nothing                    -        -        decrease_quota",
        "",
    ]


@pytest.mark.parametrize(
    ("table_count", "is_truncated"), [(MAX_TABLES_IN_DETAIL, False), (MAX_TABLES_IN_DETAIL + 1, True)]
)
def test_overview_limits_tables_in_detail(capsys, table_count, is_truncated):
    print_overview(make_findings(table_count), [])
    output = capsys.readouterr().out
    assert (output.count("DO THIS"), "--all" in output) == (MAX_TABLES_IN_DETAIL, is_truncated)


@pytest.mark.parametrize(
    ("table_count", "is_truncated"), [(MAX_SUMMARY_ROWS, False), (MAX_SUMMARY_ROWS + 1, True)]
)
def test_overview_summary_counts_omitted_rows(capsys, table_count, is_truncated):
    print_overview(make_findings(table_count), [])
    output = capsys.readouterr().out
    assert (output.count("under_provisioned"), "And 1 more." in output) == (MAX_SUMMARY_ROWS, is_truncated)


def test_overview_show_all_disables_truncation(capsys):
    print_overview(make_findings(MAX_SUMMARY_ROWS + 1), [], show_all=True)
    output = capsys.readouterr().out
    assert output.count("under_provisioned") == output.count("DO THIS") == MAX_SUMMARY_ROWS + 1

"""Tests of rewriting a PartiQL scan as a keyed read."""

import pytest

from tests.support.sample_tables import analyze_text
from throttle_doctor.plan.units import Consistency

CONSISTENCY_CAUTION = "eventually consistent"


@pytest.mark.parametrize(
    ("scan", "rewrite", "cautions"),
    [
        (
            "select * from shop where status = 'it''s' and placed > 5 -- recent",
            """SELECT * FROM "shop"."by-status" WHERE status = 'it''s' AND placed > 5""",
            [CONSISTENCY_CAUTION],
        ),
        (
            "SELECT * FROM shop WHERE status IN (?, ?) AND (a = 1 OR NOT b.c[0] IS MISSING)",
            'SELECT * FROM "shop"."by-status" WHERE status IN [?, ?] AND (a = 1 OR NOT b.c[0] IS MISSING)',
            [CONSISTENCY_CAUTION, 'only if all that match have "placed"'],
        ),
        (
            'SELECT "name", pk FROM shop WHERE ? = email',
            'SELECT "name", pk FROM "shop"."by-email" WHERE ? = email',
            [CONSISTENCY_CAUTION],
        ),
        (
            "SELECT pk FROM shop WHERE sk = ?",
            'SELECT pk FROM "shop"."inverted" WHERE sk = ?',
            [CONSISTENCY_CAUTION],
        ),
        (
            "SELECT * FROM shop WHERE pk = ? AND sk >= ? AND sk <= ?",
            'SELECT * FROM "shop" WHERE pk = ? AND sk BETWEEN ? AND ?',
            [],
        ),
        (
            "SELECT * FROM shop WHERE placed <= ? AND status = ? AND ? <= placed",
            'SELECT * FROM "shop"."by-status" WHERE placed BETWEEN ? AND ? AND status = ?',
            [CONSISTENCY_CAUTION, "parameters are in a new order"],
        ),
        (
            'SELECT * FROM "shop"."by-status" WHERE pk = ?',
            'SELECT * FROM "shop" WHERE pk = ?',
            ['also returns matching items that lack "status" or "placed"'],
        ),
    ],
)
def test_rewrite_lists_result_differences(scan, rewrite, cautions):
    actual_rewrite = analyze_text(scan).rewrite
    assert actual_rewrite.statement == rewrite
    assert len(actual_rewrite.cautions) == len(cautions)
    assert all(expected in actual for expected, actual in zip(cautions, actual_rewrite.cautions, strict=True))


@pytest.mark.parametrize(
    ("scan", "expected_reason"),
    [
        ("SELECT * FROM shop WHERE email = ?", "SELECT * would return less"),
        ("SELECT notes FROM shop WHERE email = ?", 'does not project "notes"'),
        ("SELECT name FROM shop WHERE email = ? AND notes = 1", 'does not project "notes"'),
        ("SELECT * FROM shop WHERE country = ? AND city = ?", "only the Query API"),
        ("SELECT * FROM shop WHERE coupon = ?", "still being created"),
        ("SELECT * FROM shop WHERE status = ? AND placed >= 1 AND placed < 5", "needs a single range"),
        ("SELECT * FROM shop WHERE pk = ? AND sk > ? AND sk < ?", "The table has a fitting key, but needs"),
        ("SELECT * FROM shop WHERE status = 5", "would fail there"),
    ],
)
def test_unsuitable_index_is_reported_as_near_miss(scan, expected_reason):
    statement = analyze_text(scan)
    [near_miss] = statement.near_misses
    assert statement.rewrite is None
    assert expected_reason in near_miss


def test_rewrite_does_not_use_gsi_for_strong_read():
    statement = analyze_text("SELECT * FROM shop WHERE status = ?", consistency=Consistency.STRONG)
    assert statement.rewrite is None
    assert CONSISTENCY_CAUTION in statement.near_misses[0]


@pytest.mark.parametrize(
    "where",
    ["status > 'a'", "status = ? OR email = ?", "NOT status = ?", "m.status = ?", "country = ?", "total = 5"],
)
def test_rewrite_ignores_index_without_specified_key(where):
    statement = analyze_text(f"SELECT * FROM shop WHERE {where}")
    assert (statement.rewrite, statement.near_misses) == (None, [])

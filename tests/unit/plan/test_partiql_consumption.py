"""Tests of the units and cost of one PartiQL execution. The table holds 1 GB in items of 2 KB."""

import pytest
from msgspec.structs import astuple

from tests.support.sample_tables import analyze_text
from throttle_doctor.plan.item import parse_item
from throttle_doctor.plan.units import Consistency

KEY_CONDITION = "pk = 'a' AND sk = 'b'"
SAMPLE_ITEM = parse_item({"pk": "a", "sk": "b", "status": "new", "placed": 1, "body": "x" * 1_500})


@pytest.mark.parametrize(
    ("text", "load", "expected_range"),
    [
        (f"SELECT * FROM shop WHERE {KEY_CONDITION}", {}, (0.5, 0.5, 50)),
        (
            f"SELECT pk FROM shop WHERE {KEY_CONDITION}",
            {"item_bytes": 9_000, "consistency": Consistency.STRONG},
            (3, 3, 3),
        ),
        ("SELECT * FROM shop WHERE pk = ? AND sk IN [?, ?, ?]", {"item_bytes": 10}, (1.5, 1.5, 1.5)),
        ("SELECT * FROM shop WHERE pk = ?", {}, (0.5, None, 128)),
        ("SELECT * FROM shop WHERE pk IN [?, ?]", {}, (1, None, 256)),
        ("SELECT * FROM shop WHERE pk = ?", {"items_per_read": 20, "item_bytes": 2_048}, (5, 5, 5)),
        (
            'SELECT * FROM shop."by-total" WHERE pk = ?',
            {"items_per_read": 20, "item": SAMPLE_ITEM},
            (0.5, 0.5, 0.5),
        ),
        (
            'SELECT body FROM shop."by-total" WHERE pk = ?',
            {"items_per_read": 20, "item": SAMPLE_ITEM},
            (10.5,) * 3,
        ),
        ("SELECT * FROM shop", {}, (131_072,) * 3),
        ("SELECT pk FROM shop WHERE x = 1", {}, (131_072,) * 3),
        ('SELECT * FROM shop."by-status"', {}, (65_536,) * 3),
        ('SELECT * FROM shop."by-total"', {}, (0.5, None, 131_072)),
        ("SELECT * FROM Orders WHERE OrderID = 1", {}, (0.5, None, 50)),
        ("INSERT INTO shop VALUE {'pk': 'a', 'sk': 'b'}", {}, (2, 2, 2)),
        ("INSERT INTO shop VALUE {'pk': ?, 'sk': ?, 'body': ?}", {}, (2, 2 + 1, 400 + 1)),
        (f"DELETE FROM shop WHERE {KEY_CONDITION}", {"item": SAMPLE_ITEM}, (2 + 2 + 1,) * 3),
        (
            f"DELETE FROM shop WHERE {KEY_CONDITION}",
            {"item": SAMPLE_ITEM, "transactional_writes": True},
            (4 + 2 + 1,) * 3,
        ),
        ("UPDATE Orders SET a = 1 WHERE OrderID = 1", {}, (1, None, 400)),
        (f"UPDATE Orders SET a = '{'x' * 3_000}' WHERE OrderID = 1", {"item_bytes": 100}, (3, 3, 3)),
    ],
)
def test_units_are_range_only_if_data_dependent(text, load, expected_range):
    assert astuple(analyze_text(text, **load).units) == expected_range


def test_filter_adds_note_and_does_not_reduce_units():
    unfiltered, filtered = (
        analyze_text(f"SELECT * FROM shop WHERE pk = ?{suffix}") for suffix in ("", " AND x = 1")
    )
    assert unfiltered.units == filtered.units
    assert set(filtered.notes) - set(unfiltered.notes) == {
        'The filter on "x" saves nothing: items are read and paid for first.'
    }


def test_statement_has_cost_only_on_demand():
    assert analyze_text("SELECT * FROM shop").cost.most == pytest.approx(131_072 * 0.125 / 1e6)
    assert analyze_text("SELECT * FROM Orders").cost is None


@pytest.mark.parametrize(
    ("change", "expected_writes"),
    [
        ("SET body = 'y'", {"by-status": 1}),
        ("SET status = 'paid'", {"by-status": 2}),
        ("REMOVE status", {"by-status": 1}),
        ("SET m.status = 'paid'", {"by-status": 1}),
        ("REMOVE m.placed", {"by-status": 1}),
        ("SET email = ?", {"by-status": 1, "by-email": 1}),
    ],
)
def test_update_clauses_determine_index_writes(change, expected_writes):
    statement = analyze_text(f"UPDATE shop {change} WHERE {KEY_CONDITION}", item=SAMPLE_ITEM)
    assert {entry.index: entry.writes for entry in statement.indexes if entry.writes} == expected_writes

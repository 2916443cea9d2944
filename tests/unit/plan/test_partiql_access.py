"""Tests of whether a PartiQL statement is a get, a query or a scan, or is rejected.

The expected values are model-labelled, from the sources that docs/plan.md names.
"""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.sample_tables import analyze_text
from throttle_doctor.errors import BadInput
from throttle_doctor.plan.units import Consistency


@pytest.mark.parametrize(
    ("where", "access"),
    [
        ("OrderID = 100", "get"),
        ("OrderID = 100 and Address='some address'", "get"),
        ("OrderID = 100 or OrderID = 200", "query"),
        ("OrderID IN [100, 300, 234]", "query"),
        ("OrderID IN [1, 2, 3] ORDER BY OrderID DESC", "query"),
        ('"OrderID"=1 AND size("Image") >300', "get"),
        ("OrderID > 1", "scan"),
        ("Address='some address'", "scan"),
        ("OrderID = 100 OR Address='some address'", "scan"),
        ("Total IN [500, 600]", "scan"),
        ("Total BETWEEN 500 AND 600", "scan"),
        ("Devices.FireStick.DateWatched[0] >= '12/12/19'", "scan"),
    ],
)
def test_access_type_matches_developer_guide_examples(where, access):
    assert analyze_text(f'SELECT OrderID, Total FROM "Orders" WHERE {where}').access == access


@pytest.mark.parametrize(
    ("where", "access"),
    [
        ("pk = 'a' AND sk = 'b'", "get"),
        ("sk = ? AND pk = ?", "get"),
        ("'a' = \"pk\" AND (('b' = (sk)))", "get"),
        ("pk IN ['a'] AND sk IN ('b') AND x IS MISSING", "get"),
        ("pk = 'a' AND (sk = 'b' AND (x = 1 OR y = 2))", "get"),
        ("pk = 'a'", "query"),
        ("pk = 'a' AND pk = 'a'", "query"),
        ("pk IN ('a', ?) AND sk = 'b'", "query"),
        ("pk = 'a' AND sk IN ['b', 'c']", "query"),
        ("pk = 'a' AND sk BETWEEN 'b' AND 'c' AND x = 1", "query"),
        ("pk = 'a' AND BEGINS_WITH(sk, ?)", "query"),
        ("pk = 'a' AND 'b' < sk ORDER BY sk DESC", "query"),
        ("pk = 'a' AND NOT x = 1 AND contains(tags, 'b')", "query"),
        ("pk = 'a' AND m.sk = 'b'", "query"),
        ("pk = 'a' AND SK = 'b'", "query"),
        ("pk = 'a' AND (sk < 'b' OR sk >= 'b')", "query"),
        ("pk = ? AND (sk = ? OR sk = ?)", "query"),
        ("(pk = 'a' OR pk = 'b') AND x = 1", "query"),
        ("pk = 'a' AND x = 1 OR pk = 'b' AND sk = 'c'", "query"),
        ("pk = 'a' AND x = ' OR y = 1 --'", "query"),
        ("pk = 'a' /* OR x = 1 */ -- OR y = 1", "query"),
        ("x = 1 AND pk = 'a' OR y = 2", "scan"),
        ("x = 'pk = ''a'''", "scan"),
        ("x = 1 -- AND pk = 'a'", "scan"),
        ("sk = 'b'", "scan"),
        ("status = 'open'", "scan"),
        ("pk <> 'a'", "scan"),
        ("pk >= 'a' AND sk = 'b'", "scan"),
        ("pk BETWEEN 'a' AND 'a'", "scan"),
        ("begins_with(pk, 'a')", "scan"),
        ("NOT pk = 'a'", "scan"),
        ("NOT (pk = 'a' AND sk = 'b')", "scan"),
        ("pk NOT IN ['a']", "scan"),
        ("pk IS NOT MISSING", "scan"),
        ("size(pk) = 1", "scan"),
        ("pk = other", "scan"),
        ("pk IN ['a', other]", "scan"),
        ("pk = 'a' AND pk = 'b'", "scan"),
        ("pk = ? AND pk = ?", "scan"),
        ("pk = 'a' AND pk > 'A'", "scan"),
        ("pk = 'a' AND pk IN ['a', 'b']", "scan"),
    ],
)
def test_select_is_keyed_only_if_every_branch_has_partition_key(where, access):
    statement = analyze_text(f"SELECT * FROM shop WHERE {where}")
    assert (statement.access, statement.index) == (access, None)


@pytest.mark.parametrize(
    ("text", "access", "index"),
    [
        ("select * from shop;", "scan", None),
        ('SELECT * FROM "shop"."by-status" WHERE status = ?', "query", "by-status"),
        (
            'SELECT * FROM "shop"."by-status" WHERE status = ? AND placed = 1 AND placed = 1.0',
            "query",
            "by-status",
        ),
        ('SELECT * FROM "shop"."by-status" WHERE pk = ? AND sk = ?', "scan", "by-status"),
        ('SELECT name FROM "shop"."by-email" WHERE email = ?', "query", "by-email"),
        ('SELECT * FROM "shop"."inverted" WHERE pk = ? AND sk = ?', "query", "inverted"),
        ('SELECT notes FROM "shop"."by-total" WHERE pk = ? ORDER BY total', "query", "by-total"),
        ('SELECT * FROM "shop"."by-total" WHERE total = 5', "scan", "by-total"),
        ("-- a note\r\nSELECT m['a b'].\"order\"[0]\r\nFROM shop WHERE pk = ?; -- done", "query", None),
        ("INSERT INTO shop value {'pk': ?, 'sk': 'b', 'm': {'l': [1, -.5e3, <<'x'>>, null]}}", "get", None),
        (
            "UPDATE shop SET n = n -1, l = list_append(l, [1]) REMOVE m.a[2] WHERE pk = ? AND sk = ?",
            "get",
            None,
        ),
        (
            "UPDATE shop SET a = 1 SET s = set_add(s, <<1>>) WHERE pk=? AND sk=? RETURNING MODIFIED NEW *",
            "get",
            None,
        ),
        ("FROM shop WHERE pk = ? AND sk = ? AND attribute_exists(sk) SET a = 1", "get", None),
        ("DELETE FROM shop WHERE pk = ? AND sk = ? AND (a = 1 OR b = 2) RETURNING ALL OLD *", "get", None),
    ],
)
def test_statement_uses_index_only_if_named_and_writes_one_item(text, access, index):
    statement = analyze_text(text)
    assert (statement.access, statement.index) == (access, index)


@pytest.mark.parametrize(
    ("where", "expected_reason"),
    [
        ("PK = 'a'", "Names are case-sensitive"),
        ('pk = "a"', "A value takes single quotes"),
        ("parent.pk = 'a'", "inside a map is not the key"),
        ("pk > 'a'", "only = or IN"),
        ("pk = 'a' OR x = 1", "One side of an OR"),
        ("pk = 'a' AND pk = 'b'", "different conditions on the partition key"),
        ("pk = 'a' AND sk > 'b' AND sk < 'c'", "two conditions on the sort key"),
    ],
)
def test_scan_reason_explains_unusable_key_condition(where, expected_reason):
    statement = analyze_text(f"SELECT * FROM shop WHERE {where}")
    assert statement.access == "scan"
    assert expected_reason in statement.reason


@pytest.mark.parametrize(
    ("text", "caution"),
    [
        ("SELECT * FROM shop WHERE pk = ? AND contains(sk, 'a')", "recordings suggest that DynamoDB scans"),
        ('SELECT * FROM "shop"."by-email" WHERE notes = 1', 'does not project "notes"'),
        ('SELECT * FROM "shop"."building" WHERE coupon = 1', "still being created"),
        ("UPDATE shop SET Status = 'a' WHERE pk = ? AND sk = ?", 'does not write the key "status"'),
    ],
)
def test_valid_but_surprising_statement_has_caution(text, caution):
    [actual] = analyze_text(text).cautions
    assert caution in actual


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" ", "is empty"),
        ("SELECT * FROM shop WHERE", "ends too soon"),
        ("SELECT * FROM shop\nWHERE pk == 1", '"=" is unexpected at line 2, column 11'),
        ("SELECT * FROM shop; SELECT * FROM shop", "one statement at a time"),
        ("SELECT * FROM shop LIMIT 5", "ExecuteStatement's Limit"),
        ("SELECT COUNT(*) FROM shop", "no DISTINCT, aggregate or function"),
        ("SELECT DISTINCT a FROM shop", "no DISTINCT, aggregate or function"),
        ("SELECT a AS b FROM shop", "no aliases"),
        ("SELECT * FROM shop s WHERE s.pk = 'a'", "no aliases"),
        ("SELECT * FROM shop JOIN other", "reads one table"),
        ("SELECT * FROM shop.by-status", "needs double quotes"),
        ("SELECT * FROM shop WHERE a LIKE 'b%'", "begins_with"),
        ("SELECT * FROM shop WHERE pk = :pk", "use ? for a value"),
        ("SELECT * FROM shop WHERE pk = \u2018a\u2019", "curly quote"),
        ("SELECT * FROM shop WHERE pk = 'a", "not closed"),
        ("SELECT * FROM shop WHERE pk IN ?", "IN takes a list"),
        ("SELECT * FROM shop WHERE 'a' IN [pk]", "attribute on its left"),
        ("SELECT * FROM shop WHERE timestamp > 5", 'needs double quotes: "timestamp"'),
        ("SELECT * FROM shop WHERE value > 5", 'needs double quotes: "value"'),
        ("SELECT * FROM shop WHERE active", "is no condition"),
        ("SELECT * FROM shop WHERE lower(pk) = 'a'", "no function lower"),
        ("SELECT * FROM shop WHERE contains(a)", "takes 2 arguments"),
        ("SELECT * FROM shop WHERE begins_with(a, 1)", "takes a string"),
        ("SELECT * FROM shop WHERE set_add(a, <<1>>) = a", "set_add in a WHERE"),
        ("SELECT * FROM shop WHERE a IS EMPTY", "IS takes one of"),
        ("SELECT * FROM shop WHERE a = 1e126", "out of DynamoDB's range"),
        ("SELECT * FROM shop WHERE pk.a = 1", "has nothing inside it"),
        ("SELECT * FROM shop WHERE pk = 1", 'The key "pk" is a string'),
        ("SELECT * FROM shop WHERE pk = ''", "cannot be an empty string"),
        ("SELECT * FROM shop WHERE a BETWEEN 9 AND 1", "the lower first"),
        ("SELECT * FROM shop WHERE größe = 1", "needs double quotes"),
        ("DESCRIBE shop", "begins with SELECT"),
        ("INSERT INTO shop VALUE ?", "Spell the item out"),
        ("UPDATE shop SET status.a = 1 WHERE pk = ? AND sk = ?", "has nothing inside it"),
        ("SELECT * FROM shop WHERE pk = NULL", "must be a string, a number or binary"),
        ("SELECT * FROM shop WHERE pk = 'a' AND sk = \"b\"", "with another attribute"),
        ("SELECT * FROM shop WHERE pk IN ['a', 'a']", "overlap"),
        ("SELECT * FROM shop WHERE pk = ? AND (sk = 'b' OR x = 1)", "overlap"),
        ("SELECT * FROM shop WHERE pk = 'a' AND (sk <= 'b' OR sk >= 'b')", "overlap"),
        ("SELECT * FROM shop WHERE pk = 'a' AND (begins_with(sk, 'b') OR sk = 'bc')", "overlap"),
        ("SELECT * FROM shop ORDER BY pk", "would scan"),
        ("SELECT * FROM shop WHERE pk = ? ORDER BY total", "only the keys"),
        ("SELECT * FROM shop WHERE pk IN [?, ?] ORDER BY sk", "must name it too"),
        ('SELECT * FROM "shop"."nope"', "no index named"),
        ('SELECT notes FROM "shop"."by-email" WHERE email = ?', "refuses to select"),
        ('SELECT * FROM "shop"."by-total" WHERE pk = ? AND notes = 1', "refuses that filter"),
        ('SELECT * FROM "shop"."by-place" WHERE country = ? AND city = ?', "key has several attributes"),
        ("EXISTS(SELECT * FROM shop WHERE pk = ?)", "Plan the SELECT"),
        ("INSERT INTO shop VALUES ('a', 'b')", "inserts one item"),
        ("INSERT INTO shop (pk, sk) VALUES ('a', 'b')", "inserts one item"),
        ("SELECT * FROM shop.by-status WHERE status = ?", "with a hyphen needs double quotes"),
        ("INSERT INTO shop VALUE {\"pk\": 'a'}", "takes single quotes"),
        ("INSERT INTO shop VALUE {'pk': 'a'}", 'has no "sk"'),
        ("INSERT INTO shop VALUE {'pk': 'a', 'pk': 'b'}", "one name twice"),
        ("INSERT INTO shop VALUE {'pk': 'a', 'sk': 'b', 'placed': 'now'}", 'The key "placed" is a number'),
        ("INSERT INTO shop VALUE {'pk': 'a', 'sk': 'b', 's': <<1, 'a'>>}", "either strings or numbers"),
        ("INSERT INTO shop VALUE {'pk': 'a', 'sk': 'b', 'l': [?]}", "not inside one"),
        ("UPDATE shop SET a = 1", "exactly one item"),
        ("UPDATE shop SET a = 1 WHERE pk = 'a'", "exactly one item"),
        ("UPDATE shop SET a = 1 WHERE pk IN ['a', 'b'] AND sk = 'c'", "exactly one item"),
        ("UPDATE shop SET sk = 'c' WHERE pk = 'a' AND sk = 'b'", "part of the table's key"),
        ("UPDATE shop SET m.a = 1 REMOVE m WHERE pk = 'a' AND sk = 'b'", "twice"),
        ("DELETE FROM shop WHERE pk = 'a' AND sk = 'b' OR x = 1", "exactly one item"),
        ("DELETE FROM shop WHERE pk = 'a' AND sk = 'b' RETURNING ALL NEW *", "only ALL OLD"),
        ('DELETE FROM "shop"."inverted" WHERE pk = ? AND sk = ?', "Only a SELECT can name an index"),
    ],
)
def test_invalid_statement_is_rejected_with_reason(text, message):
    with pytest.raises(BadInput) as error_info:
        analyze_text(text)
    assert message in str(error_info.value)


@pytest.mark.parametrize(("attribute", "max_values"), [("pk", 50), ("x", 100)])
def test_in_list_length_is_limited(attribute, max_values):
    def analyze_in_list(value_count):
        return analyze_text(f"SELECT * FROM shop WHERE {attribute} IN [{', '.join('?' * value_count)}]")

    assert analyze_in_list(max_values).access == ("query" if attribute == "pk" else "scan")
    with pytest.raises(BadInput, match=f"at most {max_values} values"):
        analyze_in_list(max_values + 1)


def test_statement_length_is_limited():
    assert analyze_text("SELECT * FROM shop".ljust(8_192)).access == "scan"
    with pytest.raises(BadInput, match="8,192 characters"):
        analyze_text("SELECT * FROM shop".ljust(8_193))


def test_branch_count_is_limited():
    def analyze_or_pairs(pair_count):
        return analyze_text("SELECT * FROM shop WHERE " + " AND ".join(["(sk = ? OR x = ?)"] * pair_count))

    assert analyze_or_pairs(13).access == "scan"
    with pytest.raises(BadInput, match="too many combinations"):
        analyze_or_pairs(14)


def test_expression_depth_is_limited():
    assert analyze_text("SELECT * FROM shop WHERE " + "(" * 4_000 + "pk = ?" + ")" * 4_000).access == "query"
    assert analyze_text("SELECT * FROM shop WHERE " + "NOT " * 98 + "pk = ?").access == "scan"
    with pytest.raises(BadInput, match="nests too deeply"):
        analyze_text("SELECT * FROM shop WHERE " + "NOT " * 99 + "pk = ?")


def test_transactional_select_requires_full_primary_key():
    statement = analyze_text(
        "SELECT * FROM shop WHERE pk = ? AND sk = ?", consistency=Consistency.TRANSACTIONAL
    )
    assert statement.units.least == 2
    with pytest.raises(BadInput, match="one whole primary key"):
        analyze_text("SELECT * FROM shop WHERE pk = ?", consistency=Consistency.TRANSACTIONAL)


attribute_names = st.sampled_from(["pk", "sk", "status", "placed", "email", "total", "m.pk"])
operand_values = st.sampled_from(["'a'", "'b'", "1", "?", "true", "[1]", "{'a': 1}", "other"])
comparisons = st.one_of(
    st.builds(
        "{} {} {}".format, attribute_names, st.sampled_from(["=", "=", "<=", ">=", "<>"]), operand_values
    ),
    st.builds("{} IN [{}, {}]".format, attribute_names, operand_values, operand_values),
    st.builds("{} BETWEEN {} AND {}".format, attribute_names, operand_values, operand_values),
    st.builds("begins_with({}, {})".format, attribute_names, operand_values),
)
conditions = st.recursive(
    comparisons,
    lambda inner: st.builds("({} {} {})".format, inner, st.sampled_from(["AND", "OR", "AND NOT"]), inner),
    max_leaves=5,
)


@given(st.sampled_from(["shop", 'shop."by-status"', 'shop."by-total"']), conditions)
def test_any_condition_is_analyzed_or_rejected_and_no_rewrite_scans(source, where):
    try:
        statement = analyze_text(f"SELECT pk FROM {source} WHERE {where}")
    except BadInput:
        return
    assert statement.units.least <= (statement.units.likely or statement.units.least) <= statement.units.most
    if statement.rewrite:
        assert analyze_text(statement.rewrite.statement).access == statement.rewrite.access != "scan"


def test_undocumented_scan_reason_cites_recordings():
    statement = analyze_text("SELECT * FROM shop WHERE pk = ? AND sk > ? AND sk < ?")
    assert statement.access == "scan"
    assert "In recordings on AWS" in statement.reason

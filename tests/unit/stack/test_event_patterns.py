"""Tests of the matcher that the tests of the templates' rules depend on."""

import pytest

from tests.support.event_patterns import matches_event_pattern


@pytest.mark.parametrize(
    ("expected", "matching", "near_miss"),
    [
        pytest.param(["a", "b"], "b", "B", id="literal"),
        pytest.param([True], True, 1, id="boolean"),
        pytest.param([{"prefix": "ab"}], "abc", "cab", id="prefix"),
        pytest.param([{"suffix": "ab"}], "cab", "abc", id="suffix"),
        pytest.param([{"wildcard": "*a.b*c"}], "xa.b\nc", "xa-bc", id="wildcard"),
        pytest.param([{"exists": True}], "", {"leaf": "a"}, id="exists"),
        pytest.param(["a"], ["b", "a"], ["b"], id="array-of-values"),
        pytest.param({"x": ["a"]}, [{"x": "b"}, {"x": "a"}], [{"y": "a"}], id="array-of-objects"),
        pytest.param({"x": ["a"], "y": ["b"]}, {"x": "a", "y": "b"}, {"x": "a"}, id="all-fields"),
        pytest.param({"$or": [{"x": ["a"]}, {"y": ["b"]}]}, {"y": "b"}, {"y": "a"}, id="or"),
    ],
)
def test_matcher_accepts_match_and_rejects_near_miss_and_absent_field(expected, matching, near_miss):
    pattern = {"field": expected}
    assert matches_event_pattern(pattern, {"field": matching})
    assert not matches_event_pattern(pattern, {"field": near_miss})
    assert not matches_event_pattern(pattern, {})


def test_matcher_raises_for_unsupported_operator():
    with pytest.raises(NotImplementedError, match="numeric"):
        matches_event_pattern({"field": [{"numeric": [">", 0]}]}, {"field": 1})

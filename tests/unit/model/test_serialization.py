import json

import pytest

from tests.support.diagnosis_cases import get_only_finding
from tests.support.stored_items import RELEASES, STORED_FIXTURES
from throttle_doctor.errors import BadInput
from throttle_doctor.model.serialization import decode_evidence, encode_evidence

EVIDENCE_FILES = {release: (STORED_FIXTURES / release / "evidence.json").read_bytes() for release in RELEASES}
VALID_FILE = EVIDENCE_FILES["1d10534"]


@pytest.mark.parametrize("release", RELEASES)
def test_evidence_file_round_trips_unchanged(release):
    encoded = encode_evidence(decode_evidence(EVIDENCE_FILES[release]))
    assert json.loads(encoded)["evidence"] == json.loads(EVIDENCE_FILES[release])["evidence"]


@pytest.mark.parametrize("release", RELEASES)
def test_evidence_file_gives_same_causes_and_scopes(release):
    findings = map(get_only_finding, decode_evidence(EVIDENCE_FILES[release]))
    assert [(finding.cause, finding.index, finding.direction) for finding in findings] == [
        ("autoscaling_at_max", "by-status", "write"),
        ("hot_key", None, "write"),
        ("decrease_quota", None, "write"),
    ]


def test_evidence_file_gives_same_origin_owner_keys_and_gaps():
    orders, carts, _ = map(get_only_finding, decode_evidence(EVIDENCE_FILES["2935faa"]))
    assert [caller.name for caller in orders.origin.callers] == ["import-orders"]
    assert [(change.by, change.undid.by) for change in orders.origin.changes] == [("ci-deploy", "on-call")]
    assert (orders.owner.team, orders.owner.stack) == ("payments", "orders-prod")
    assert "Traffic history: not allowed to call GetMetricData." in orders.gaps
    assert [key.value for key in carts.keys] == ["customer-7f3a91"]
    assert carts.owner_gaps == ("Team: not allowed to call ListTagsOfResource.",)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format_version": 99, "evidence": {}}', "format 99; upgrade"),
        ('{"findings": []}', "not evidence saved by throttle-doctor"),
        (VALID_FILE[:900], "not evidence saved by throttle-doctor"),
        ("", "not evidence saved by throttle-doctor"),
        (
            VALID_FILE.replace(b'"resources":[', b'"resources":[],"x":['),
            "not evidence saved by throttle-doctor",
        ),
    ],
    ids=["newer format", "findings", "truncated", "empty", "no table"],
)
def test_decode_evidence_rejects_invalid_file_with_reason(text, message):
    with pytest.raises(BadInput, match=message):
        decode_evidence(text)

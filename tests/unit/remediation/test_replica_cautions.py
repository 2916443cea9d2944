"""Tests what a remedy says and calls for a global table's other replicas."""

import pytest

from tests.support.change_cases import CAPPED, GLOBAL_CAPPED, build_change_set, with_other_accounts
from tests.support.diagnosis_cases import READS, WRITES
from throttle_doctor.model.changes import RaiseQuota, SetOnDemandMax
from throttle_doctor.model.limits import READ, WRITE
from throttle_doctor.remediation.calls import build_calls
from throttle_doctor.remediation.cautions import iter_cautions
from throttle_doctor.remediation.prices import Prices

MULTI_ACCOUNT = with_other_accounts(CAPPED)
OTHER_ACCOUNTS = "us-east-1 (account 444455556666) and us-west-2 (account 777788889999)"


@pytest.mark.parametrize(
    ("scope", "evidence", "expected_replicas"),
    [
        (WRITES, CAPPED, []),
        (READS, GLOBAL_CAPPED, []),
        (WRITES, GLOBAL_CAPPED, ["us-east-1 and us-west-2"]),
        (READS, MULTI_ACCOUNT, [OTHER_ACCOUNTS]),
    ],
)
def test_cautions_name_replicas_that_share_the_setting(scope, evidence, expected_replicas):
    cautions = [line for line in iter_cautions(SetOnDemandMax(scope, 800), evidence) if "global" in line]
    assert cautions == [f"This is a global table, so it also changes {text}." for text in expected_replicas]


@pytest.mark.parametrize("direction", [READ, WRITE])
def test_quota_request_is_left_to_other_accounts_for_their_regions(direction):
    change = RaiseQuota(direction, True, 60_000)
    assert [call.region for call in build_calls(build_change_set(change), MULTI_ACCOUNT)] == ["eu-west-1"]
    assert f"Request the same quota in {OTHER_ACCOUNTS}" in next(iter_cautions(change, MULTI_ACCOUNT))


def test_provisioned_reads_are_priced_in_every_replica_that_shares_them():
    get_price = Prices().get_provisioned_monthly_price
    assert get_price(GLOBAL_CAPPED.table, READ) == get_price(CAPPED.table, READ)
    assert get_price(MULTI_ACCOUNT.table, READ) > 2 * get_price(CAPPED.table, READ)

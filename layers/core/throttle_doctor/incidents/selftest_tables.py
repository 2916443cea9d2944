"""Names of the tables that `throttle-doctor selftest` creates.

A name encodes the stack under test, and whether its notifications may page.
"""

from hashlib import sha256

SELFTEST_TABLE_PREFIX = "throttle-doctor-selftest-"
PAGING_SELFTEST_TABLE_PREFIX = f"{SELFTEST_TABLE_PREFIX}page-"


def build_selftest_table_prefix(account: str, region: str, stack_name: str, should_page: bool) -> str:
    stack_hash = sha256(f"{account}/{region}/{stack_name}".encode()).hexdigest()[:8]
    return f"{PAGING_SELFTEST_TABLE_PREFIX if should_page else SELFTEST_TABLE_PREFIX}{stack_hash}-"


def is_selftest_table(table_name: str) -> bool:
    return table_name.startswith(SELFTEST_TABLE_PREFIX)


def is_selftest_table_of_stack(table_name: str, account: str, region: str, stack_name: str) -> bool:
    return any(
        table_name.startswith(build_selftest_table_prefix(account, region, stack_name, should_page))
        for should_page in (False, True)
    )


def is_non_paging_selftest_table(table_name: str) -> bool:
    return is_selftest_table(table_name) and not table_name.startswith(PAGING_SELFTEST_TABLE_PREFIX)

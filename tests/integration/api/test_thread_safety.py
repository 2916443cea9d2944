import shutil
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import boto3

from tests.support.simulated_account import simulate_throttled_account
from throttle_doctor import api
from throttle_doctor.api.files import write_bytes


def test_api_gives_same_results_concurrently_with_shared_session(monkeypatch):
    session = boto3.Session("testing", "testing", region_name="eu-west-1")
    session_kwargs = {"session": session}
    calls = [
        lambda: [finding.cause for finding in api.diagnose(**session_kwargs).findings],
        lambda: [risk.id for risk in api.audit(**session_kwargs).risks],
        lambda: api.plan("orders", writes=3_000, **session_kwargs).verdict,
        lambda: api.findings.list(**session_kwargs),
        lambda: api.findings.show("carts", **session_kwargs),
        lambda: [
            (ranked_table.table, ranked_table.raises.is_live)
            for ranked_table in api.findings.summary(**session_kwargs).tables
        ],
    ]
    with simulate_throttled_account():
        monkeypatch.setattr(boto3, "Session", None)  # Fails any call that creates its own session.
        with ThreadPoolExecutor(len(calls)) as pool:
            concurrent_results = list(pool.map(lambda call: call(), calls))
        assert concurrent_results == [call() for call in calls]


def test_write_bytes_replaces_files_concurrently_in_one_directory(tmp_path, monkeypatch):
    files = [tmp_path / "orders.json", tmp_path / "carts.json"]
    for file in files:
        file.write_text("yesterday's")
    barrier = Barrier(2, timeout=10)
    monkeypatch.setattr(shutil, "copymode", lambda *_: barrier.wait())
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda file: write_bytes(file, file.name.encode()), files))
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {
        file.name: file.name for file in files
    }

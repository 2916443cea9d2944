"""Tests of command output and file writing with limited code pages, closed pipes and full disks."""

import errno
import json
import os
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.support.cli_runner import run_diagnose
from throttle_doctor.api.files import write_bytes
from throttle_doctor.demo.mock_aws import simulate_aws
from throttle_doctor.demo.scenarios import SCENARIOS
from throttle_doctor.demo.simulate import simulate_evidence
from throttle_doctor.errors import BadInput
from throttle_doctor.model import serialization

KEY_ATTRIBUTE = "顧客ID"


def run_in_subprocess(*arguments, stdout=subprocess.PIPE, **environment):
    command = [
        sys.executable,
        "-c",
        "from throttle_doctor.cli.main import main; main()",
        *map(str, arguments),
    ]
    return subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, env={**os.environ, **environment})


@pytest.fixture
def evidence_file(tmp_path):
    """An evidence file for a hot key, on a table whose partition key has a Japanese name."""
    document = json.loads(
        serialization.encode_evidence([simulate_evidence(SCENARIOS["hot-key"], datetime.now(UTC))])
    )
    document["evidence"][0]["table"]["resources"][0]["partition_key"] = [KEY_ATTRIBUTE]
    (file := tmp_path / "evidence.json").write_text(json.dumps(document))
    return file


@pytest.mark.parametrize(
    ("code_page", "expected"),
    [("cp1252", r"\u9867\u5ba2ID"), ("cp932", KEY_ATTRIBUTE), ("utf-8", KEY_ATTRIBUTE)],
)
def test_diagnose_escapes_characters_outside_code_page(evidence_file, code_page, expected):
    result = run_in_subprocess("diagnose", "--from", evidence_file, PYTHONIOENCODING=code_page)
    assert result.returncode == 0
    assert expected in result.stdout.decode(code_page)


def test_diagnose_json_is_ascii(evidence_file):
    result = run_in_subprocess("diagnose", "--from", evidence_file, "--json", PYTHONIOENCODING="cp1252")
    assert KEY_ATTRIBUTE in str(json.loads(result.stdout.decode("ascii")))


@pytest.mark.parametrize("format_arguments", [[], ["--json"]], ids=["text", "json"])
def test_diagnose_writes_files_when_stdout_is_closed(evidence_file, tmp_path, format_arguments):
    copy, report = tmp_path / "copy.json", tmp_path / "report.html"
    read_end, write_end = os.pipe()
    os.close(read_end)
    with open(write_end, "wb") as pipe:  # noqa: PTH123 (a file descriptor)
        result = run_in_subprocess(
            "diagnose",
            "--from",
            evidence_file,
            "--save",
            copy,
            "--html",
            report,
            *format_arguments,
            stdout=pipe,
        )
    assert b"Traceback" not in result.stderr
    assert len(serialization.decode_evidence(copy.read_text())) == 1
    assert "</html>" in report.read_text(encoding="utf-8")


def test_diagnose_failure_keeps_existing_files(tmp_path):
    files = tmp_path / "evidence.json", tmp_path / "report.html"
    for file in files:
        file.write_text("earlier")
    with simulate_aws():
        result = run_diagnose("odrers", "--save", files[0], "--html", files[1])
    assert result.exit_code == 2
    assert [file.read_text() for file in files] == ["earlier", "earlier"]
    assert result.stderr.count("was not written") == 2


def test_diagnose_writes_report_but_no_evidence_without_throttling(tmp_path):
    with simulate_aws():
        result = run_diagnose("--save", tmp_path / "evidence.json", "--html", tmp_path / "report.html")
    assert result.exit_code == 0
    assert [file.name for file in tmp_path.iterdir()] == ["report.html"]


def test_diagnose_saves_readable_tables(tmp_path):
    with simulate_aws() as mock_aws:
        mock_aws.seed_table(replace(SCENARIOS["healthy"], minutes=25), datetime.now(UTC))
        run_diagnose("orders", "odrers", "--save", tmp_path / "evidence.json")
    assert [
        evidence.table.name
        for evidence in serialization.decode_evidence((tmp_path / "evidence.json").read_text())
    ] == ["orders"]


def test_diagnose_rejects_empty_evidence_file(tmp_path):
    (file := tmp_path / "empty.json").write_bytes(serialization.encode_evidence([]))
    result = run_diagnose("--from", file, "--json")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "holds no evidence" in result.stderr


def test_diagnose_rejects_saved_evidence_for_other_account(evidence_file):
    table = serialization.decode_evidence(evidence_file.read_text())[0].table.ref
    arn = f"arn:aws:dynamodb:{table.region}:{{}}:table/{table.name}"
    assert run_diagnose("--from", evidence_file, arn.format(table.account)).exit_code == 0
    assert (
        f"no evidence for {arn.format('9' * 12)}"
        in run_diagnose("--from", evidence_file, arn.format("9" * 12)).stderr
    )


def test_write_bytes_keeps_old_content_when_disk_is_full(tmp_path, monkeypatch):
    def write_to_full_disk(path, content):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    (file := tmp_path / "evidence.json").write_text("earlier")
    monkeypatch.setattr(Path, "write_bytes", write_to_full_disk)
    with pytest.raises(BadInput, match="No space left"):
        write_bytes(file, b"later")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_write_bytes_preserves_permissions_and_symlinks(tmp_path):
    (file := tmp_path / "evidence.json").touch(mode=0o600)
    (link := tmp_path / "latest.json").symlink_to(file)
    write_bytes(link, b"later")
    assert (file.read_text(), file.stat().st_mode & 0o777, link.is_symlink()) == ("later", 0o600, True)

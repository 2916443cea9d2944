"""Runs the command line in this process."""

from click.testing import CliRunner

from throttle_doctor.cli.main import main


def run_cli(*arguments, stdin=None):
    return CliRunner().invoke(main, list(map(str, arguments)), input=stdin, catch_exceptions=False)


def run_diagnose(*arguments):
    return run_cli("diagnose", *arguments)


def run_findings(*arguments, expected_exit_status=0):
    result = run_cli("findings", *arguments)
    assert result.exit_code == expected_exit_status, result.output
    return result

#!/usr/bin/env bash
# Installs the committed code as users do, with the newest dependencies that it allows, and runs it.
# Each Python version gets the full check from one source (wheel or git), and the short check from the other.
# Run it with `make test-install`, which creates the .venv that the MCP client and its mock of AWS run in.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work_directory=$(mktemp -d)
trap 'rm -rf "$work_directory"' EXIT
export PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1

# Every committed file of both source roots must be installed: modules, templates, grammar, prices, py.typed.
check_package_files() {
  local site_packages path
  site_packages=$(venv/bin/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
  for source_root in layers/core client; do
    git -C "$root" ls-tree -r --name-only "HEAD:$source_root" throttle_doctor
  done | while read -r path; do
    [[ -f $site_packages/$path ]] || { echo "$path is not installed." >&2 && exit 1; }
  done
}

run_short_check() {
  check_package_files
  venv/bin/throttle-doctor diagnose --from "$root/tests/fixtures/stored/1d10534/evidence.json" \
    --html report.html >output.txt
  grep -q "auto scaling maximum" output.txt
  grep -q "<svg" report.html
}

run_extras_check() {
  local url=$1 command=$PWD/venv/bin/throttle-doctor
  # Without its extra, each command must fail and name the extra to install.
  for extra in demo mcp; do
    if "$command" "$extra" 2>output.txt </dev/null; then return 1; fi
    grep -q "$extra]" output.txt
  done

  venv/bin/pip install --no-compile "throttle-doctor[mcp] @ $url"
  (cd "$root" && .venv/bin/python -m tests.support.mcp_stdio_client "$command")

  venv/bin/pip install --no-compile "throttle-doctor[demo] @ $url"
  "$command" demo >output.txt
  grep -q "^Subject: \[high\] orders" output.txt
  venv/bin/python - <<'PYTHON'
from datetime import UTC, datetime

from throttle_doctor.cli.main import main
from throttle_doctor.demo.mock_aws import simulate_aws
from throttle_doctor.demo.scenarios import SCENARIOS

with simulate_aws() as mock_aws:
    mock_aws.seed_table(SCENARIOS["hot-key"], datetime.now(UTC))
    try:
        main(["diagnose", "orders", "--fail-on", "high"])
    except SystemExit as stopped:
        assert stopped.code == 1, stopped.code
PYTHON
}

check_python_version() {
  local version=$1 full_check_url=$2 short_check_url=$3 python
  trap 'echo "Python $version: failed at line $LINENO: $BASH_COMMAND" >&2' ERR
  set -o errtrace
  python=$("$root/scripts/find_python.sh" "$version")
  mkdir "$work_directory/$version"
  cd "$work_directory/$version"
  "$python" -m venv venv

  venv/bin/pip install --no-compile "throttle-doctor @ $full_check_url"
  run_short_check
  run_extras_check "$full_check_url"
  echo "Python $version, $full_check_url: diagnose, mcp and demo work." >&2

  venv/bin/pip install --no-compile --force-reinstall --no-deps "throttle-doctor @ $short_check_url"
  run_short_check
  echo "Python $version, $short_check_url: diagnose works." >&2
}

git_url="git+file://localhost$root"
"$root/.venv/bin/pip" wheel --no-deps --wheel-dir "$work_directory" "$git_url"
wheel_url="file://$(echo "$work_directory"/*.whl)"

check_python_version 3.14 "$git_url" "$wheel_url" >/dev/null &
first_pid=$!
check_python_version 3.15 "$wheel_url" "$git_url" >/dev/null &
second_pid=$!

exit_status=0
wait "$first_pid" || exit_status=1
wait "$second_pid" || exit_status=1
exit "$exit_status"

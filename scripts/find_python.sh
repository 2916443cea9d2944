#!/usr/bin/env bash
# Usage: find_python.sh VERSION...
# Prints the path of an interpreter for the first VERSION (such as 3.14) that is installed, or exits with 1.
root=$(cd "$(dirname "$0")/.." && pwd)
pyenv_root=$(pyenv root 2>/dev/null)
probe='import sys; sys.version.startswith(sys.argv[1] + ".") or sys.exit(1); print(sys.executable)'

for version in "$@"; do
  # Run each candidate, because a pyenv shim is on PATH even if its version is missing or not selected.
  for candidate in "python$version" python3 "$pyenv_root/versions/$version"*/bin/python3 \
    "$root/.tools/python$version/bin/python3"; do
    "$candidate" -c "$probe" "$version" 2>/dev/null && exit
  done
done
echo "Python not found on PATH or in pyenv. Install one of these versions: $*" >&2
exit 1

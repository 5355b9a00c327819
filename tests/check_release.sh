#!/usr/bin/env bash
# Installs a release beside each TensorFlow that it was built for, and runs the suite there.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
wheel=$(realpath "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

for python in "$root"/build/release/${VERSIONS:-2.*}/bin/python; do
  before=$("$python" -m pip freeze | grep -iE '^tensorflow([-_]cpu)?=')
  "$python" -m pip uninstall --quiet --yes tensorflow-ckpt-ops
  "$python" -m pip install --quiet "$wheel"
  test "$before" = "$("$python" -m pip freeze | grep -iE '^tensorflow([-_]cpu)?=')"
  "$python" -m pip install --quiet -r "$root/requirements-dev.txt"
  # The tests' own file system is a plugin too.
  (cd "$root" && ./configure.sh "$python" && "$python" bazel/build_tests.py --only-helpers)
  (cd "$work" && "$python" -m pytest -q -n 2 --dist loadfile ${PYTEST_FLAGS:-} "$root/tests")
  echo "The suite passes on $before"
done

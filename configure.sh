#!/usr/bin/env bash
# Points Bazel at a Python's TensorFlow. Usage: ./configure.sh [PYTHON]
set -euo pipefail
root=$(dirname "$0")
default=python3
[ -x "$root/.venv/bin/python" ] && default=$root/.venv/bin/python
TF_CPP_MIN_LOG_LEVEL=2 exec "${1:-${PYTHON:-$default}}" "$root/bazel/configure.py"

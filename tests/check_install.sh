#!/usr/bin/env bash
# Installs a wheel or a pip URL in a new environment outside the checkout, and runs the README's
# first example and the command there.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"${PYTHON:-python3}" -m venv "$work/env"
"$work/env/bin/pip" install --quiet --no-compile "$1"
cd "$work"
awk '/^```python/ && !done {inside = 1; next} /^```/ && inside {inside = 0; done = 1} inside' "$root/README.md" > first.py
test -s first.py
env/bin/python first.py
env/bin/tfckpt verify .

packages=(env/lib/*/site-packages/{tensorflow_ckpt_ops,tfckpt})
ls "${packages[0]}"/{_ckpt_ops.so,py.typed} "${packages[1]}"/{_native.so,_native.pyi,py.typed} >/dev/null
if grep -rlF -e "$root" -e "$HOME/" --exclude-dir=__pycache__ "${packages[@]}" || find "${packages[@]}" -name 'libtensorflow*' | grep .; then
  echo "These files hold a path of the build machine, or belong to TensorFlow" >&2
  exit 1
fi
echo "$1 installs and runs"

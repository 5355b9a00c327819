#!/usr/bin/env bash
# Installs a wheel or a pip URL in a new environment outside the checkout, and runs the README's
# examples and the command there, and the ops beside tensorflow-text.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"${PYTHON:-python3}" -m venv "$work/env"
"$work/env/bin/pip" install --quiet --no-compile "$1"
cd "$work"
awk '/^```/ {inside = /python/; next} inside' "$root/README.md" > examples.py
env/bin/python examples.py
env/bin/tfckpt verify model films.keras

# Another plugin with its own kernels, loaded before ours and after.
minor=$(env/bin/python -c "import tensorflow as tf; print(tf.__version__.rpartition('.')[0])")
env/bin/pip install --quiet --no-compile --no-deps "tensorflow-text==$minor.*"
for order in "tensorflow_text as text, tensorflow_ckpt_ops as ckpt" "tensorflow_ckpt_ops as ckpt, tensorflow_text as text"; do
  env/bin/python -c "import $order
table = ckpt.StaticHashTable(ckpt.CheckpointInitializer('model', 'words'), -1)
assert table.lookup(text.WhitespaceTokenizer().tokenize('dog cat owl')).numpy().tolist() == [1, 0, -1]"
done

packages=(env/lib/*/site-packages/{tensorflow_ckpt_ops,tfckpt})
ls "${packages[0]}"/{_ckpt_ops.so,py.typed} "${packages[1]}"/{_native.so,_native.pyi,py.typed} >/dev/null
if grep -rlF -e "$root" -e "$HOME/" --exclude-dir=__pycache__ "${packages[@]}" || find "${packages[@]}" -name 'libtensorflow*' | grep .; then
  echo "These files hold a path of the build machine, or belong to TensorFlow" >&2
  exit 1
fi
echo "$1 installs and runs"

#!/usr/bin/env bash
# Behind `make sanitize`, `make tsan` and `make fuzz`, which set BAZEL and PYTHON.
set -euo pipefail
mode=$1
if [ "$mode" != tsan ] && ! command -v clang >/dev/null; then
  echo "make $mode needs clang and its sanitizer runtimes" >&2
  exit 2
fi
work=$PWD/build/$mode
mkdir -p "$work"
"$PYTHON" cc/fuzz/seeds.py "$work"
export TF_ENABLE_ONEDNN_OPTS=0
# TensorFlow's own code fills protobuf's containers without ASan's annotations.
export ASAN_OPTIONS=detect_container_overflow=0
export TSAN_OPTIONS=suppressions=$PWD/cc/fuzz/tsan.supp

case $mode in
  sanitize) $BAZEL run --config=asan //cc/fuzz:stress -- "$work" ;;
  tsan) $BAZEL run --config=tsan //cc/fuzz:stress -- "$work" ;;
  fuzz)
    $BAZEL build --config=asan //cc/fuzz:fuzzer
    for target in bundle v1 safetensors hdf5 numpy zip pytorch state text vocabulary vectors literal; do
      echo "Fuzzing $target; the log is $work/$target.log"
      FUZZ_TARGET=$target FUZZ_SCRATCH=$work bazel-bin/cc/fuzz/fuzzer "$work/$target" \
        -max_total_time="${FUZZ_SECONDS:-60}" -max_len=16384 -timeout=10 -artifact_prefix="$work/" \
        2>"$work/$target.log" || { tail -n 40 "$work/$target.log"; exit 1; }
      grep DONE "$work/$target.log"
    done
    ;;
esac

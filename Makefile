# Every target sets up what it needs. To try another TensorFlow or Python, use another VENV:
#   make test VENV=.venv-2.21 TENSORFLOW=tensorflow==2.21.* PYTHON=python3.12
PYTHON ?= python3
VENV ?= .venv
TENSORFLOW ?= $(if $(filter x86_64,$(shell uname -m)),tensorflow-cpu,tensorflow)==2.22.*

PY := $(VENV)/bin/python
BAZEL := $(PY) bazel/find_bazel.py
export TF_CPP_MIN_LOG_LEVEL ?= 2

.PHONY: build build-tests test lint format demo bench wheel release check-release check-wheel check-git check-manual install sanitize tsan fuzz soak clean
.NOTPARALLEL:

build: $(VENV)/ready
	./configure.sh $(PY)
	$(PY) bazel/build_libraries.py

# Links the checkout into the environment, which keeps rebuilds incremental.
$(VENV)/ready: requirements-build.txt requirements-dev.txt
	$(PYTHON) -m venv $(VENV)
	$(PY) -m pip install --quiet "$(TENSORFLOW)" -r requirements-dev.txt
	printf '%s\n' "$(CURDIR)" "$(CURDIR)/python" \
	  > "$$($(PY) -c "import site; print(site.getsitepackages()[0])")/ckpt_checkout.pth"
	printf '#!/bin/sh\nexec "$$(dirname "$$0")/python" -m tfckpt "$$@"\n' > $(VENV)/bin/tfckpt
	chmod +x $(VENV)/bin/tfckpt
	touch $@

build-tests: build
	$(PY) bazel/build_tests.py

test: build-tests
	$(BAZEL) test //cc/...
	$(PY) -m pytest -n 2 --dist loadfile $(PYTEST_FLAGS)

CC_FILES = $(shell find cc python tensorflow_ckpt_ops examples -name "*.cc" -o -name "*.h")

# Makes compiler warnings errors.
lint: export CKPT_STRICT = 1
lint: build-tests
	$(BAZEL) build //examples:serve_rows
	$(PY) -m ruff check .
	$(PY) -m ruff format --check .
	$(PY) -m mypy
	$(VENV)/bin/clang-format --dry-run --Werror $(CC_FILES)

format: $(VENV)/ready
	$(PY) -m ruff format .
	$(PY) -m ruff check --fix .
	$(VENV)/bin/clang-format -i $(CC_FILES)

demo: build
	$(PY) examples/demo.py $(if $(CKPT),"$(CKPT)")

bench: build-tests
	$(PY) -m pip install --quiet -r requirements-bench.txt
	$(PY) -m benchmarks $(BENCH_FLAGS)

soak: build-tests
	$(PY) -m pytest -m soak -s

wheel: $(VENV)/ready
	rm -rf dist *.egg-info
	$(PY) -m build --no-isolation --skip-dependency-check

release: build
	$(PY) -m pip install --quiet auditwheel patchelf
	$(PY) bazel/release.py

# Runs the suite from the release in dist/, on each TensorFlow that it supports.
check-release: build-tests
	PYTEST_FLAGS='$(PYTEST_FLAGS)' tests/check_release.sh dist/*manylinux*.whl

check-wheel: wheel
	PYTHON=$(PY) tests/check_install.sh dist/*.whl

check-manual: $(VENV)/ready
	$(PY) -m pytest tests/project/test_shell_blocks.py -m manual -sv --durations=0 -o faulthandler_timeout=0 $(PYTEST_FLAGS)

check-git:
	PYTHON=$(PYTHON) tests/check_install.sh "git+file://$(CURDIR)"

# Builds against the TensorFlow that $(PYTHON) already has, and installs no other.
install:
	tools=$$(mktemp -d) && trap 'rm -rf "$$tools"' EXIT && \
	$(PYTHON) -m pip install --quiet --target "$$tools" -r requirements-build.txt && \
	PYTHONPATH="$$tools" $(PYTHON) -m pip wheel --no-build-isolation --no-deps --wheel-dir "$$tools/wheel" . && \
	$(PYTHON) -m pip install "$$tools"/wheel/*.whl && \
	$(PYTHON) -m pip install --quiet --force-reinstall --no-deps "$$tools"/wheel/*.whl

sanitize tsan fuzz: build
	BAZEL="$(BAZEL)" PYTHON=$(PY) cc/fuzz/run.sh $@

clean:
	rm -rf build dist *.egg-info tensorflow_ckpt_ops/*.so python/tfckpt/*.so python/tfckpt/built_against.txt
	-$(BAZEL) clean --expunge

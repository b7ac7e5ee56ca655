PYTHON ?= python3
EXTRAS ?= dev
BIN := .venv/bin

.PHONY: install native demo test lint format names record oracle sanitize package-check fuzz

# Bytecode is compiled as an installed package's would be, so that imports are quick.
install: .venv/installed native
	$(BIN)/python -m compileall -q src

# The default editable mode records each file's path, and breaks when a later commit moves one.
.venv/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet cmake ninja
	$(BIN)/python -m pip install --quiet --editable ".[$(EXTRAS)]" \
		--config-settings wheel.cmake=false --config-settings editable.mode=inplace
	touch $@

# Builds the C++ core into src/headrace, and only what changed. WERROR=ON makes warnings errors,
# and the build folder remembers it, so `make lint test` compiles once.
native: export PATH := $(CURDIR)/$(BIN):$(PATH)
native: .venv/installed
	test -f build/native/build.ninja -a -z "$(WERROR)" || cmake -S . -B build/native -G Ninja \
		--log-level=WARNING $(if $(WERROR),-DHEADRACE_WERROR=$(WERROR)) \
		-DPython_EXECUTABLE="$(CURDIR)/$(BIN)/python" -DHEADRACE_OUTPUT_DIR="$(CURDIR)/src/headrace"
	cmake --build build/native --parallel $$(getconf _NPROCESSORS_ONLN)

demo: install
	$(BIN)/python -m headrace run examples/digits.py

test: install
	$(BIN)/python -m pytest -q -n auto

# Runs the op table and the native tests on a build with AddressSanitizer and UBSan. Python is not
# built with them, so their library is preloaded, with the C++ one whose exceptions it intercepts.
sanitize: export PATH := $(CURDIR)/$(BIN):$(PATH)
sanitize: native
	cmake -S . -B build/sanitize -G Ninja --log-level=WARNING -DHEADRACE_SANITIZE=ON \
		-DPython_EXECUTABLE="$(CURDIR)/$(BIN)/python"
	cmake --build build/sanitize --target _native --parallel $$(getconf _NPROCESSORS_ONLN)
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1 \
		$(BIN)/python -m pytest -q --capture=sys -p tests.native.sanitized \
		$(or $(TESTS),tests/native tests/op_table)

# Feeds damaged files to the readers. `make test` runs the first few cases of each.
fuzz: install
	$(BIN)/python -m tests.fuzz --cases $(or $(CASES),3000)

lint: .venv/installed
	$(MAKE) native WERROR=ON
	$(BIN)/python -m ruff check .
	$(BIN)/python -m ruff format --check .
	$(BIN)/python -m mypy
	$(BIN)/lint-imports

format: .venv/installed
	$(BIN)/python -m ruff check --fix-only --quiet .
	$(BIN)/python -m ruff format --quiet .

# Installs the last commit from a wheel and from git, and tries both. It downloads packages.
package-check:
	$(PYTHON) tools/package_check.py

# Rewrites the table of names in docs/compatibility.md.
names: install
	$(BIN)/python tools/compatibility.py

# PEER is a Python that has real TensorFlow.
record:
	TF_CPP_MIN_LOG_LEVEL=3 $(PEER) -m tests.op_table.record $(FAMILIES)

# Compares random programs with real TensorFlow. SEEDS is a range, such as 0:100.
oracle: install
	$(BIN)/python -m tests.properties.oracle $(or $(PEER),$(error Set PEER to a Python with TensorFlow)) $(SEEDS)

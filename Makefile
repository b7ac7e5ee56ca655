PYTHON ?= python3
BIN := .venv/bin

.PHONY: install native demo test lint format record

install: .venv/installed native

.venv/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet cmake ninja
	$(BIN)/python -m pip install --quiet --editable ".[dev]" --config-settings wheel.cmake=false
	touch $@

# Builds the C++ core into src/headrace, and only what changed.
native: .venv/installed

demo: install
	$(BIN)/python -m headrace run examples/digits.py

test: install
	$(BIN)/python -m pytest -q -n auto

lint: install
	$(BIN)/python -m ruff check .
	$(BIN)/python -m ruff format --check .
	$(BIN)/python -m mypy
	$(BIN)/lint-imports

format: .venv/installed
	$(BIN)/python -m ruff check --fix-only --quiet .
	$(BIN)/python -m ruff format --quiet .

# PEER is a Python that has real TensorFlow.
record:
	TF_CPP_MIN_LOG_LEVEL=3 $(PEER) -m tests.op_table.record $(FAMILIES)

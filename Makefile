PYTHON ?= python3
BIN := .venv/bin
# The tests that reach every kernel.
KERNEL_TESTS := tests/kernels tests/test_patches.py tests/test_pursuit.py \
	tests/denoising/test_grouped.py tests/learners/test_alternation.py tests/learners/test_union.py tests/noise

.PHONY: demo test lint unit portable docs wheel

demo: .venv/installed
	$(BIN)/cosparse demo

test: lint docs wheel portable unit

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

unit: .venv/installed-dev
	$(BIN)/pytest

# Once with every index checked, and once with no instruction that an old processor lacks.
portable: .venv/installed-dev
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest $(KERNEL_TESTS)
	NUMBA_CPU_NAME=generic $(BIN)/pytest $(KERNEL_TESTS)

docs: .venv/installed-dev
	$(BIN)/mkdocs build --strict --quiet

wheel: .venv/installed-dev
	$(BIN)/python tests/check_install.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@

# Each target does its own set-up in .venv. All it needs is Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
UV_VERSION := 0.14.0
# Trust the system's certificates, as a company's proxy or mirror needs.
export UV_SYSTEM_CERTS := 1

.PHONY: demo test lint format bench faults soak lock

demo: .venv/installed
	$(BIN)/absa demo

test: lint
	$(BIN)/pytest

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

format: .venv/installed
	$(BIN)/ruff check --select I --fix
	$(BIN)/ruff format

bench: .venv/installed
	$(BIN)/absa bench

faults: .venv/installed
	$(BIN)/python -m tests.faults.campaign

soak: .venv/installed
	$(BIN)/python -m tests.faults.soak

# Keeps the locked versions that still fit. To move on: make lock LOCK_FLAGS=--upgrade
lock: $(BIN)/uv
	$(BIN)/uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-annotate --custom-compile-command "make lock" --quiet -o requirements.lock $(LOCK_FLAGS)

.venv/installed: $(BIN)/uv pyproject.toml requirements.lock
	$(BIN)/uv pip install --python .venv --compile-bytecode --requirement requirements.lock --editable .
	touch $@

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "absa needs Python 3.11 or later: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv==$(UV_VERSION)

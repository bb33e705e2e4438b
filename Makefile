PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet

.PHONY: demo test test-quick test-integrations lint benchmark

demo: .venv/.core
	$(BIN)/pursuit-collab reproduce

test: .venv/.dev
	$(BIN)/pytest --numprocesses 2 --dist worksteal

test-quick: .venv/.dev
	$(BIN)/pytest --numprocesses 2 -m "not slow and not integration"

test-integrations: .venv/.dev
	PYTHON=$(PYTHON) $(BIN)/pytest -m integration

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

benchmark: .venv/.dev
	PYTHON=$(PYTHON) $(BIN)/python benchmarks/compare.py

$(BIN)/python:
	$(PYTHON) -c "import sys; sys.exit(sys.version_info[:2] != (3, 14) and 'Python 3.14 is needed: make PYTHON=/path/to/it')"
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable ".[train,ray,dev]"
	touch $@ .venv/.core

PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs benchmark

demo: .venv/installed
	$(BIN)/cudnnaudit check sample_logs/h100/training-slow.trace.json.xz

test: .venv/installed-dev
	$(BIN)/pytest -q -n auto --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: .venv/installed
	$(BIN)/cudnnaudit explain --format markdown > docs/rules.md

benchmark: .venv/installed-dev
	$(BIN)/python -m benchmarks.speed

.venv/installed: setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install -q -e '.[dev]'
	touch $@

PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest -q

.PHONY: demo test lint test-sdk test-python test-frameworks test-more-frameworks test-stack test-pull test-browser test-node test-postgres test-install bench docs clean

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@ .venv/base

demo: .venv/base
	@$(BIN)/otel-handoff demo

test: .venv/dev
	$(PYTEST) --numprocesses auto --maxprocesses 4

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-sdk: .venv/dev
	scripts/test-sdk-versions

test-python: .venv/dev
	scripts/test-sdk-versions python

test-frameworks: .venv/dev
	$(PYTEST) -m frameworks tests/frameworks

test-more-frameworks: .venv/dev
	$(PYTEST) -m more_frameworks tests/frameworks

test-stack: .venv/dev
	scripts/get-backends .envs/backends
	$(PYTEST) -m stack tests/stack

.envs/phoenix: SERVER := arize-phoenix 'opentelemetry-sdk<1.46' 'opentelemetry-instrumentation>=0.60b0'
.envs/mlflow: SERVER := mlflow
.envs/phoenix .envs/mlflow: | .venv/dev
	$(BIN)/uv venv --quiet --python $(BIN)/python $@
	$(BIN)/uv pip install --quiet --python $@ $(SERVER) || { rm -rf $@; exit 1; }

test-pull: .venv/dev .envs/phoenix .envs/mlflow
	$(PYTEST) -s -m pull tests/pull

test-browser test-node test-postgres test-install: test-%: .venv/dev
	$(PYTEST) -m $*

bench: .venv/dev
	$(BIN)/python -m benchmarks

docs: .venv/dev
	$(BIN)/python -m scripts.reference
	$(BIN)/python -m scripts.limits

clean:
	rm -rf .venv .envs .otel-handoff build dist

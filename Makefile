PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(CURDIR)/.tools/bin:$(PATH)

.PHONY: demo test lint generate bench e2e lock

demo: .venv/runtime
	$(BIN)/swaplens demo

test: lint
	$(BIN)/pytest

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Rewrites every generated file. Tests fail when one is out of date.
generate: .venv/dev
	$(BIN)/python -m docs.metrics_page >docs/metrics.md
	$(BIN)/python docs/top_picture.py
	$(BIN)/python -m dashboards.generator
	$(BIN)/python -m manifests.render

bench: .venv/dev
	$(BIN)/python -m benchmarks.agent $(ARGS)

e2e: .venv/dev
	$(BIN)/pytest -v -rP tests/e2e $(ARGS)

# Needs uv.
lock:
	uv pip compile -q --universal --python-version 3.11 --generate-hashes --no-header \
		--no-annotate pyproject.toml -o requirements.lock
	uv pip compile -q --universal --python-version 3.11 --generate-hashes --no-header \
		--no-annotate pyproject.toml --extra dev -c requirements.lock -o requirements-dev.lock

.venv/runtime: requirements.lock pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -r requirements.lock
	$(BIN)/pip install -q --no-deps -e .
	touch $@

.venv/dev: .venv/runtime requirements-dev.lock
	$(BIN)/pip install -q -r requirements-dev.lock
	touch $@

# Each target sets up what it needs in $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
IN_PARALLEL ?= --numprocesses 2 --dist loadgroup

# Keep the local Ray on 127.0.0.1, and silent towards the outside.
export RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER := 0
export RAY_USAGE_STATS_ENABLED := 0
export AWS_EC2_METADATA_DISABLED := true

.PHONY: demo docs test test-slow test-big test-cluster test-notebooks test-torch lint bench clean
.PRECIOUS: $(VENV)/.has-%

demo: $(VENV)/.has-base
	@$(BIN)/python examples/demo.py

docs: $(VENV)/.has-docs
	$(BIN)/mkdocs build --strict

test: $(VENV)/.has-test
	$(BIN)/python -m pytest $(IN_PARALLEL) $(ARGS)

test-slow: $(VENV)/.has-test
	$(BIN)/python -m pytest -m slow $(IN_PARALLEL) $(ARGS)

test-big test-cluster: test-%: $(VENV)/.has-test
	$(BIN)/python -m pytest -m $* $(ARGS)

test-notebooks: $(VENV)/.has-test $(VENV)/.has-notebooks
	$(BIN)/python -m pytest -m notebook $(ARGS)

$(VENV)/.has-torch: PINS += torch==2.13.0

test-torch: $(VENV)/.has-test $(VENV)/.has-torch
	$(BIN)/python -m pytest -m torch tests/torch $(ARGS)

lint: $(VENV)/.has-lint $(VENV)/.has-bench
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks.run $(ARGS)

clean:
	rm -rf bench-data build dist

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.$(if $(filter base,$*),,[$*])' $(PINS)
	@touch $@

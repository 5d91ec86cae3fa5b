# Each target sets up what it needs in $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# Keep the local Ray on 127.0.0.1, and silent towards the outside.
export RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER := 0
export RAY_USAGE_STATS_ENABLED := 0
export AWS_EC2_METADATA_DISABLED := true

.PHONY: demo test test-big test-cluster test-notebooks lint bench clean
.PRECIOUS: $(VENV)/.has-%

demo: $(VENV)/.has-base
	@rm -rf demo-output && mkdir -p demo-output/logs/day=1
	@echo "== Day 1: 40 MB whose types drift"
	@$(BIN)/python -m benchmarks.corpus drift 40 demo-output/logs/day=1/a.jsonl
	$(BIN)/raysafe schema demo-output/logs
	$(BIN)/raysafe convert demo-output/logs demo-output/lake --append --partition-by day
	@echo "== Day 2: a conflict, a new field and a cut line"
	@mkdir demo-output/logs/day=2
	@printf '%s\n' '{"id": "x1", "text": "late", "new": true}' '{"id": "x2", "te' > demo-output/logs/day=2/a.jsonl
	$(BIN)/raysafe check demo-output/logs || test $$? = 1
	$(BIN)/raysafe profile demo-output/logs --skip-bad-lines --column id
	$(BIN)/raysafe convert demo-output/logs demo-output/lake --append --partition-by day --skip-bad-lines --on-mixed-types rescue

test: $(VENV)/.has-test
	$(BIN)/python -m pytest $(ARGS)

test-big test-cluster: test-%: $(VENV)/.has-test
	$(BIN)/python -m pytest -m $* $(ARGS)

test-notebooks: $(VENV)/.has-test $(VENV)/.has-notebooks
	$(BIN)/python -m pytest -m notebook $(ARGS)

lint: $(VENV)/.has-lint $(VENV)/.has-bench
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks.run $(ARGS)

clean:
	rm -rf demo-output bench-data dist

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.$(if $(filter base,$*),,[$*])' $(PINS)
	@touch $@

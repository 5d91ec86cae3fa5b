# Each target sets up what it needs in $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
IN_PARALLEL ?= --numprocesses 2 --dist loadgroup

# Keep the local Ray on 127.0.0.1, and silent towards the outside.
export RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER := 0
export RAY_USAGE_STATS_ENABLED := 0
export AWS_EC2_METADATA_DISABLED := true

.PHONY: demo test test-slow test-big test-cluster test-notebooks lint bench clean
.PRECIOUS: $(VENV)/.has-%

LOG := demo-output/logs/app.log
APPEND := $(BIN)/raysafe convert '$(LOG)*' demo-output/lake --append --on-changed-source keep \
	--on-mixed-types rescue --partition-by 'day(ts)' --growing --skip-bad-lines

demo: $(VENV)/.has-base
	@rm -rf demo-output && mkdir -p demo-output/logs
	@echo "== Day 1: two requests, and a third that is still being written"
	@printf '%s\n' '{"ts": "2031-03-04T09:00:00Z", "user": "bob"}' '{"ts": "2031-03-04T10:00:00Z", "user": "al"}' > $(LOG)
	@printf '%s' '{"ts": "2031-03-04T23:59:59Z", "us' >> $(LOG)
	$(APPEND)
	@echo "== Day 2: the log is rotated; a number among the names, a new field and a torn line"
	@printf '%s\n' 'er": "eve"}' >> $(LOG) && mv $(LOG) $(LOG).1
	@printf '%s\n' '{"ts": "2031-03-05T09:00:00Z", "user": 0, "ms": 12}' '{"ts": "2031-' > $(LOG)
	$(BIN)/raysafe check '$(LOG)*' || test $$? = 1
	$(APPEND)
	@echo "== Day 3: it is rotated again, and day 1 is compressed"
	@mv $(LOG).1 $(LOG).2 && gzip $(LOG).2 && mv $(LOG) $(LOG).1
	@printf '%s\n' '{"ts": "2031-03-06T09:00:00Z", "user": "bob", "ms": 0.5}' > $(LOG)
	$(APPEND)
	@echo "== Every row once"
	@$(BIN)/python -c "import pandas; print(pandas.read_parquet('demo-output/lake').sort_values('ts').to_string(index=False))"

test: $(VENV)/.has-test
	$(BIN)/python -m pytest $(IN_PARALLEL) $(ARGS)

test-slow: $(VENV)/.has-test
	$(BIN)/python -m pytest -m slow $(IN_PARALLEL) $(ARGS)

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

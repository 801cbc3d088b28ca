PINNED_PYTHON := python$(shell cat .python-version)
# Run it, because a version manager's shim can be on PATH without the interpreter.
PYTHON ?= $(shell $(PINNED_PYTHON) -c '' 2>/dev/null && echo $(PINNED_PYTHON) || echo python3)
PRINT_VERSION := -c 'import sys; print("%d.%d" % sys.version_info[:2])'
PYTHON_VERSION := $(shell $(PYTHON) $(PRINT_VERSION))
# A stamp file for each set of packages. The version in its name makes another Python rebuild it.
RUNTIME_ENV := .venv/.installed-fast-$(PYTHON_VERSION)
DEV_ENV := .venv/.installed-dev-$(PYTHON_VERSION)
BENCH_ENV := .venv-bench/.installed-bench-$(PYTHON_VERSION)
QUIX_ENV := .venv-quix/.installed-quix-$(PYTHON_VERSION)
PORT ?= 9092
BROKERS ?= 1
# The directory of the public data sets that docs/learning.md lists. With it, benchmarks rewrite the docs.
DATA ?=
BIN := .venv/bin
BENCH := .venv-bench/bin/python -m benchmarks
BENCH_OPTIONS := $(if $(DATA),--data $(DATA) --write)

.PHONY: demo dev-env test fuzz lint generated kafka chaos bench bench-learning check-python

demo: $(RUNTIME_ENV)  ## Watch it learn on a simulated card stream
	@$(BIN)/skewline demo $(if $(EVENTS),--events $(EVENTS))

dev-env: $(DEV_ENV)

# Four of the workers mostly wait for I/O: see tests/support/scheduling.py.
test: $(DEV_ENV)  ## Every test; those that lack a program skip and say so
	$(BIN)/pytest --numprocesses 5 --dist loadgroup

fuzz: $(DEV_ENV)  ## Every Hypothesis and schemathesis test, with many more and random examples
	HYPOTHESIS_PROFILE=long $(BIN)/pytest -m hypothesis --timeout 0 --numprocesses 2 --dist worksteal

lint: $(DEV_ENV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

generated: $(DEV_ENV)  ## Rewrite the schemas and the reference tables
	$(BIN)/python -m tests.generated

kafka: check-python  ## A real broker on localhost, until Ctrl-C (needs Java 25 and Maven 3.10)
	@$(PYTHON) -m tests.broker $(PORT)

chaos: $(DEV_ENV)  ## 50 random faults with each client; BROKERS=3 adds the faults of a cluster
	$(BIN)/python -m tests.chaos --brokers $(BROKERS)

bench: $(BENCH_ENV) $(QUIX_ENV)
	$(BENCH).throughput --quix-python .venv-quix/bin/python $(BENCH_OPTIONS)
	$(BENCH).formats $(BENCH_OPTIONS)
	$(BENCH).interfaces $(BENCH_OPTIONS)
	$(BENCH).commands $(BENCH_OPTIONS)
	$(BENCH).hot_path $(BENCH_OPTIONS)
	$(BENCH).reasons $(BENCH_OPTIONS)
	$(BENCH).score_api $(BENCH_OPTIONS)
	$(BENCH).review_page $(BENCH_OPTIONS)
	$(BENCH).memory $(BENCH_OPTIONS)
	$(BENCH).archive $(BENCH_OPTIONS)
	$(BENCH).aggregates --quix-python .venv-quix/bin/python $(BENCH_OPTIONS)

bench-learning: $(BENCH_ENV)
	$(BENCH).quality $(BENCH_OPTIONS)
	$(BENCH).quality --other-peers $(BENCH_OPTIONS)
	$(BENCH).cold_start $(BENCH_OPTIONS)
	$(BENCH).robustness $(BENCH_OPTIONS)
	$(if $(DATA),$(BENCH).ablation $(BENCH_OPTIONS))
	$(if $(DATA),$(BENCH).aggregates.quality $(BENCH_OPTIONS))
	$(if $(DATA),$(BENCH).models $(BENCH_OPTIONS))
	$(BENCH).models --stream mixed $(BENCH_OPTIONS)

check-python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14))' || { \
	  echo "Error: skewline needs Python 3.14 or later, and $(PYTHON) is $(or $(PYTHON_VERSION),missing)." \
	    "Install it, or run make with PYTHON=/path/to/python." >&2; exit 1; }

$(RUNTIME_ENV): PIP_ARGUMENTS = --editable '.[fast]'
$(DEV_ENV): PIP_ARGUMENTS = --editable '.[dev]'
$(BENCH_ENV): PIP_ARGUMENTS = --editable '.[bench]'
$(QUIX_ENV): PIP_ARGUMENTS = --group quix
# A failed `venv` can leave an interpreter without pip, so check for both.
$(RUNTIME_ENV) $(DEV_ENV) $(BENCH_ENV) $(QUIX_ENV): pyproject.toml | check-python
	@test "$$($(@D)/bin/python $(PRINT_VERSION) 2>/dev/null)" = $(PYTHON_VERSION) \
	  && $(@D)/bin/python -m pip --version >/dev/null 2>&1 \
	  || $(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet $(PIP_ARGUMENTS)
	@touch $@

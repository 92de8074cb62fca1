PYTHON ?= python3
CORES ?= all
BIN := .venv/bin
MINIMUM_PYTHON := $(shell cat .python-version)
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4

# $(call check_python,INTERPRETER,REMEDY) stops if INTERPRETER is too old.
check_python = @$(1) -c 'import sys; \
	is_old = sys.version_info < tuple(map(int, "$(MINIMUM_PYTHON)".split("."))); \
	sys.exit(is_old and "ecostudy needs Python $(MINIMUM_PYTHON) or later, but $(1) is %d.%d. " \
		% sys.version_info[:2] + "$(2)")'

# $(call install,REQUIREMENT)
define install
$(call check_python,$(BIN)/python,Delete .venv and run make again.)
@echo "Installing $(1) into .venv"
@$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '$(1)' || { \
	echo "ecostudy: pip failed. If it found no distribution, that library has no wheel for this" \
		"Python and platform: delete .venv and run make PYTHON=python$(MINIMUM_PYTHON) on 64-bit Linux." \
		"If it could not build immutables, install a C compiler and the Python headers." >&2; \
	exit 1; }
endef
DEVELOPMENT := .[dev,slurm,cluster]

.PHONY: run test test-quick lint test-install test-cluster bench bench-scale calibrate reference snapshot

run: .venv/installed
	$(BIN)/ecostudy run --cores $(CORES)

test: .venv/installed-dev lint
	$(PYTEST)

test-quick: .venv/installed-dev
	$(PYTEST) -m 'not slow and not cluster and not install'

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/snakefmt --check Snakefile workflow
	$(BIN)/lint-imports

test-install: .venv/installed-dev
	$(BIN)/pytest -m install

test-cluster: .venv/installed-dev
	tests/support/private_slurm.sh $(BIN)/pytest -m cluster

bench: .venv/installed-dev
	$(call install,.[bench])
	$(BIN)/python -m benchmarks $(ROWS)

bench-scale: .venv/installed-dev
	$(BIN)/python -m benchmarks.scale

calibrate: .venv/installed-dev
	$(BIN)/python -m calibration $(ROWS)

# The schema and the tables in docs/config.md come from the config's models.
reference: .venv/installed
	$(BIN)/ecostudy schema > config/schema.json
	sed '/^## Every key/q' docs/config.md > docs/config.new
	(echo; $(BIN)/ecostudy schema --markdown) >> docs/config.new
	mv docs/config.new docs/config.md

# The copy of the default run that the README and the manual show. No run can be named _snapshot.
# It leaves out the large summaries, and two that repeat a census which belongs to others.
snapshot: .venv/installed
	$(BIN)/ecostudy run ibex --cores $(CORES)
	$(BIN)/ecostudy run --cores $(CORES)
	rm -rf results/_snapshot figures/_snapshot
	grep -E '\.(csv|md|png)$$' results/paper/outputs.txt \
		| grep -vE '/differences\.csv|/ricker[^/]*/summary\.csv|/ibex/(census|predictions)\.csv' \
		| while read -r file; do \
			copy=$${file%%/*}/_snapshot/$${file#*/paper/}; \
			mkdir -p "$${copy%/*}" && cp "$$file" "$$copy" || exit; \
		done

$(BIN)/python:
	$(call check_python,$(PYTHON),Install it and run make PYTHON=python$(MINIMUM_PYTHON).)
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(call install,.)
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(call install,$(DEVELOPMENT))
	touch $@ .venv/installed

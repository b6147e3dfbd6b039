PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
# The slow tests look for their programs here first. .ci/run installs them.
export PATH := $(CURDIR)/.tools/conda/bin:$(CURDIR)/.tools/node_modules/.bin:$(PATH)
# Ray looks beyond the machine by default, so it gets a network of its own with nothing but loopback.
OFFLINE := $(if $(shell command -v bwrap),bwrap --dev-bind / / --unshare-net --)

.PHONY: demo test test-slow test-toolchains test-installed lint docs bench bench-real bench-models

demo: .venv/ready
	$(BIN)/keepgain demo

# One worker more than there are cores, since many tests wait for a lock, a timeout or the disk.
test: .venv/ready-dev
	$(BIN)/pytest -q -n $$(($$(getconf _NPROCESSORS_ONLN) + 1)) --dist worksteal

test-slow: .venv/ready-slow .tools/vitest/node_modules
	$(BIN)/pytest -q -m "slow and not ray" -n 2
	$(OFFLINE) $(BIN)/pytest -q -m ray tests/engine

# The part of the slow tests that runs real projects in Python, Node, Rust, Go and C.
test-toolchains: .venv/ready-dev .tools/vitest/node_modules
	$(PIP) -e ".[slow]"
	$(BIN)/pytest -q -m slow -n 2 tests/project

# The demo as a user gets it: from a wheel, under conda-forge's newest Python, with TMPDIR on another file system.
test-installed: .venv/ready-dev
	tools/test_installed.sh

lint: .venv/ready-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Over an hour on two cores. Each script also runs alone; docs/figures.md says what it needs.
bench: .venv/ready-slow
	for name in cheap_rules dear_rules confirmation cases_simulation skill_rules skill_bill near_misses engine_cost brief calls \
		cases_load report evalctl_start side_by_side caching bad_night_command bad_night_prompt decoding gateway \
		suites builds early_stops skewed_labels no_worse same_output compare second_chances looks_dear looks_cases; do \
		$(BIN)/python benchmarks/$$name.py || exit; done
	$(OFFLINE) $(BIN)/python benchmarks/workers.py

# Beside the peers, on public data from ../shared: the first section of docs/figures.md.
bench-real: .venv/ready-slow
	$(BIN)/python benchmarks/banking77.py --seeds 1
	$(BIN)/python benchmarks/capo_prompts.py --shuffles 10
	$(BIN)/python benchmarks/real_climbs.py
	$(BIN)/python benchmarks/search.py

# The other benchmarks that need a real model.
bench-models: .venv/ready-slow
	$(BIN)/python benchmarks/local_model.py
	$(BIN)/python benchmarks/likely_cost.py
	$(BIN)/python benchmarks/two_step_app.py

docs: .venv/ready
	$(BIN)/python tools/reference.py

.tools/vitest/node_modules:
	mkdir -p $(@D)
	npm install --prefix $(@D) --no-package-lock --no-save --ignore-scripts --no-audit --no-fund vitest@4.1.12

.venv/ready: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP) -e .
	$(BIN)/python -m compileall -q src
	touch $@

.venv/ready-dev: .venv/ready
	$(PIP) -e ".[dev]"
	touch $@

# An open range would take a CUDA build of torch, of several gigabytes, which the tests do not need.
.venv/ready-slow: .venv/ready-dev
	$(PIP) torch==2.13.0 -e ".[slow,local,ray]"
	touch $@

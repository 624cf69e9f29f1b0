# Each target sets up what it needs in $(VENV). Rust and Python 3.10 or later must be installed.
PYTHON ?= python3
VENV ?= .venv
SWEEPS ?= ../shared
BIN := $(abspath $(VENV))/bin
PIP := "$(BIN)/python" -m pip install --quiet

.PHONY: demo test quick lint docs train train-surrogate bench figures wheel-check install tools

demo: install
	"$(BIN)/cash-core" demo

test: tools
	cargo test --locked --package cash-core
	OMP_NUM_THREADS=1 "$(BIN)/python" -m pytest --numprocesses 2 --dist loadfile

# Under a minute, once `make test` has installed what it needs.
quick:
	OMP_NUM_THREADS=1 "$(BIN)/python" -m pytest --numprocesses 2 --dist loadfile -m "not slow" tests

# The manual as a site, in site/.
docs: tools
	"$(BIN)/mkdocs" build --strict

lint: tools
	cargo fmt --all --check
	PYO3_PYTHON="$(BIN)/python" cargo clippy --locked --workspace --all-targets -- -D warnings
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/mypy"
	"$(BIN)/lint-imports" --no-cache

# Fits the forecast again, in about an hour on two cores. SWEEPS is the folder of the real tables.
train: tools
	OMP_NUM_THREADS=1 "$(BIN)/python" training/train.py $(SWEEPS)
	$(PIP) --editable .

# Fits the numbers of the surrogate and its rule again, on stand-ins of the live league.
train-surrogate: tools
	OMP_NUM_THREADS=1 "$(BIN)/python" training/values.py
	$(PIP) --editable .

bench: tools
	$(PIP) --group bench
	SWEEPS=$(SWEEPS) "$(BIN)/python" -m pytest benches/speed.py --benchmark-columns=median

# Every figure of docs/benchmarks.md, in some hours.
figures: bench
	"$(BIN)/cash-core" bench all --tables $(SWEEPS) --sweeps $(SWEEPS)/families.py
	for script in memory reading workers picture; do "$(BIN)/python" benches/$$script.py || exit; done
	OMP_NUM_THREADS=1 "$(BIN)/python" training/held_out.py $(SWEEPS)
	cp $(addprefix bench-results/,$(addsuffix .png,budgets compare hard law search)) docs/

wheel-check: $(VENV)/pyvenv.cfg
	PYTHON="$(BIN)/python" .ci/wheel-check

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv "$(VENV)"
	$(PIP) "pip>=25.1"

install: $(VENV)/pyvenv.cfg
	$(PIP) --editable .

tools: $(VENV)/pyvenv.cfg
	$(PIP) --editable ".[bench,dask,optuna,sklearn,slurm,tensorboard,torch]" --group test

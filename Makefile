# Each target sets up what it needs in $(VENV). Rust and Python 3.10 or later must be installed.
PYTHON ?= python3
VENV ?= .venv
# A folder of real tables, which docs/tables.md describes. No target needs one.
TABLES ?=
WITH_TABLES = $(if $(TABLES),--tables "$(TABLES)")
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

# Trains the forecast from random weights, in about two hours on two cores. FLAGS go to the script.
# Unless glibc keeps freed memory, page faults take half of the time of the large sweeps.
train: export MALLOC_MMAP_THRESHOLD_ = 2000000000
train: export MALLOC_TRIM_THRESHOLD_ = 2000000000
train: tools
	OMP_NUM_THREADS=1 "$(BIN)/python" training/train.py $(WITH_TABLES) $(FLAGS)
	$(PIP) --editable .

# Fits the numbers of the surrogate and its rule again, on stand-ins of the live league.
train-surrogate: tools
	OMP_NUM_THREADS=1 "$(BIN)/python" training/values.py
	$(PIP) --editable .

bench: tools
	$(PIP) --group bench
	"$(BIN)/python" -m pytest benches/speed.py --benchmark-columns=median

# Every figure of docs/benchmarks.md, in some hours.
figures: bench
	"$(BIN)/cash-core" bench all $(WITH_TABLES)
	for script in memory reading workers stacks picture; do "$(BIN)/python" benches/$$script.py || exit; done
	$(if $(TABLES),OMP_NUM_THREADS=1 "$(BIN)/python" training/held_out.py "$(TABLES)")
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

PYTHON ?= python3
# Snakemake's "all" would ignore a container's quota.
CORES ?= $$($(BIN)/python -c 'import loky; print(loky.cpu_count())')
BIN = .venv/bin
INSTALL = $(BIN)/uv pip install --quiet --compile-bytecode --constraint constraints.txt

TORCH ?= torch==2.16.*
STUDIES = hardware horizon beyond schemes why_pink learning gap tasks why_pink_tasks gait

.PHONY: paper $(STUDIES) training ppo pasted report notebook test test-slow test-workflow test-findings test-training test-install test-mutations test-slurm lint reference docs bench lock

paper: .venv/runtime
	$(BIN)/python -m snakemake --cores $(CORES)

tasks gait: .venv/tasks
why_pink_tasks: .venv/dm-control .venv/box2d
$(STUDIES): .venv/runtime
	$(BIN)/python -m pinklqr run config/examples/$@.yaml --out runs/$@ --cores $(CORES) $(FLAGS)

report: .venv/runtime
	$(BIN)/python -m pinklqr report --out . --cores $(CORES)

test: .venv/dev
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 8 --dist loadfile

test-slow: .venv/dev
	$(BIN)/python -m pytest -m 'slow and not workflow' --numprocesses auto --maxprocesses 8 --dist loadgroup

test-workflow: .venv/dev
	$(BIN)/python -m pytest -m workflow --numprocesses auto --maxprocesses 8

test-findings: .venv/dev paper $(STUDIES)
	$(BIN)/python -m pytest -m findings --numprocesses auto --maxprocesses 8

notebook: .venv/notebook
	mkdir -p runs
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python -m jupyter execute docs/choose_a_noise.ipynb --output ../runs/choose_a_noise.ipynb

test-install: .venv/dev
	$(BIN)/python -m pytest -m install

test-mutations: .venv/dev
	$(BIN)/python -m pytest -m mutation --numprocesses auto --maxprocesses 8

test-training: .venv/training/ready
	.venv/training/bin/python -m pytest --numprocesses auto --maxprocesses 8 tests/envs/test_stable_baselines3.py tests/envs/test_pasted.py

training: .venv/training/ready
	.venv/training/bin/python -m pinklqr run config/examples/$@.yaml --out runs/$@ --cores $(CORES) $(FLAGS)
	.venv/training/bin/python -m benchmarks.training_table
	.venv/training/bin/python -m pytest -m trained

ppo pasted: .venv/training/ready
	.venv/training/bin/python -m benchmarks.$@

test-slurm: .venv/dev .venv/slurm
	$(BIN)/python -m pytest -m slurm

lint: .venv/dev .venv/stubs/numpy
	$(BIN)/python -m ruff check .
	$(BIN)/python -m ruff format --check .
	$(BIN)/python -m mypy src
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python -m snakefmt --check Snakefile workflow

reference: .venv/dev
	$(BIN)/python docs/reference/generate.py

# A broken link or anchor fails the build.
docs: .venv/docs
	$(BIN)/python -m sphinx --quiet --fresh-env --fail-on-warning --nitpicky docs site

# One row's baseline has no wheel, and building it takes CMake and downloads.
bench: .venv/dev .venv/bench $(if $(filter constrained_step,$(or $(ROWS),constrained_step)),.venv/kmp)
	$(BIN)/python -m benchmarks $(ROWS)

# The pins hold for every supported Python and platform.
lock: .venv/runtime
	$(BIN)/uv pip compile pyproject.toml --upgrade --all-extras --universal --python-version 3.14 \
		--no-header --no-annotate --quiet --output-file constraints.txt

.venv/runtime: pyproject.toml constraints.txt
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14) and "pinklqr needs Python 3.14 or newer: make PYTHON=python3.14")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check 'uv==0.14.*'
	$(INSTALL) --python $(BIN)/python --editable .
	touch $@

.venv/dev .venv/tasks .venv/dm-control .venv/box2d .venv/slurm .venv/bench .venv/kmp .venv/notebook .venv/docs: .venv/runtime
	$(INSTALL) --python $(BIN)/python --editable '.[$(@F)]'
	touch $@

# mypy reads the type stubs of an older NumPy. With those of 2.6, one line can take it minutes.
.venv/stubs/numpy: | .venv/runtime
	$(BIN)/uv pip install --quiet --python $(BIN)/python --target .venv/stubs 'numpy==2.4.*'

# PyTorch is large and its build depends on the machine, so it stays out of the pins.
.venv/training/ready: .venv/runtime
	$(PYTHON) -m venv .venv/training
	$(INSTALL) --python .venv/training/bin/python --editable '.[test]' \
		'$(TORCH)' 'stable-baselines3==2.9.*' 'sb3-contrib==2.9.*' onnxscript
	$(BIN)/uv pip install --quiet --python .venv/training/bin/python 'sbx-rl==0.28.*'  # its JAX is older
	touch $@

BIN := .venv/bin
# PyPI's torch for Linux brings gigabytes of CUDA. With no NVIDIA driver, take the CPU build.
# The redirection makes every version of make use a shell, which `command` needs.
CPU_ONLY := $(shell [ "$$(uname)" = Linux ] && ! command -v nvidia-smi >/dev/null 2>&1 && echo yes)
TORCH ?= $(if $(CPU_ONLY),torch==2.13.0,torch)
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu
# The mark names the Python, so that asking for another one makes a new .venv.
PYTHON ?= $(if $(wildcard $(BIN)/python),$(BIN)/python,python3)
WHICH_PYTHON := import sys, zlib; print(zlib.crc32((sys.base_prefix + sys.version).encode()))
VENV := .venv/python-$(shell $(PYTHON) -c '$(WHICH_PYTHON)')
INSTALLED := $(VENV).installed

.PHONY: demo test floors lint bench agents

demo: $(INSTALLED)
	@out=runs/demo-$$(date +%Y%m%d-%H%M%S) && set -x && \
	$(BIN)/gridnav train --out $$out && \
	$(BIN)/gridnav eval $$out --size 28 && \
	$(BIN)/gridnav render $$out --out $$out/episodes.gif

test: $(INSTALLED)
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal

# The quick tests, on the oldest versions that setup.cfg allows, and with plain pygame.
floors: $(VENV).floors
	PYTHONPATH=.venv/floors NUMBA_CACHE_DIR=.venv/floors/cache $(BIN)/python -m pytest \
	  --numprocesses auto --maxprocesses 4 tests/gridnav_env tests/test_tour.py

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	$(BIN)/pip install --quiet --editable '.[bench]'
	$(BIN)/python -m benchmarks

# Retrains the shipped agents.
agents: $(INSTALLED)
	set -e; out=$$(mktemp -d); \
	ship() { name=$$1; shift; $(BIN)/gridnav train --algo none --out $$out/$$name "$$@"; \
	  cp $$out/$$name/agent.safetensors agents/pretrained/$$name.safetensors; }; \
	ship vin; \
	ship vin-movers --movers 20; \
	ship converged --planner converged; \
	ship converged-4 --planner converged --moves 4; \
	ship converged-drive --planner converged --moves drive; \
	ship converged-corner-cutting --planner converged --corner-cutting; \
	ship converged-fog --planner converged --view-radius 4 --layout mixed --size 31; \
	ship converged-hidden-goal --planner converged --view-radius 2 --hide-goal --layout mixed --size 15

$(VENV):
	[ "$$($(BIN)/python -c '$(WHICH_PYTHON)' 2>/dev/null)" = "$(VENV:.venv/python-%=%)" ] || \
	$(PYTHON) -m venv --clear .venv
	touch $@

$(INSTALLED): setup.cfg | $(VENV)
ifneq ($(findstring ==,$(TORCH)),)
	$(BIN)/pip install --quiet --no-deps --no-index '$(TORCH)' 2>/dev/null || \
	$(BIN)/pip install --quiet --no-deps --index-url $(TORCH_INDEX) '$(TORCH)'
endif
	$(BIN)/pip install --quiet '$(TORCH)' --editable '.[dev]'
	touch $@

# torch, and what depends on it, stay as they are: another copy would take a gigabyte.
$(VENV).floors: $(INSTALLED)
	rm -rf .venv/floors
	$(BIN)/pip install --quiet --no-warn-conflicts --target .venv/floors pygame $$( \
	  sed -n '/^install_requires/,/^$$/s/>=/==/p' setup.cfg | grep -Ev 'torch|baselines|sb3|pygame')
	touch $@

BIN := .venv/bin
# PyPI's torch for Linux brings gigabytes of CUDA. With no NVIDIA driver, take the CPU build.
# The redirection makes every version of make use a shell, which `command` needs.
CPU_ONLY := $(shell [ "$$(uname)" = Linux ] && ! command -v nvidia-smi >/dev/null 2>&1 && echo yes)
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu
# The mark names the Python, so that asking for another one makes a new .venv.
PYTHON ?= $(if $(wildcard $(BIN)/python),$(BIN)/python,python$(shell cat .python-version))
WHICH_PYTHON := import sys, zlib; print(zlib.crc32((sys.base_prefix + sys.version).encode()))
VENV := .venv/python-$(shell $(PYTHON) -c '$(WHICH_PYTHON)')
INSTALLED := $(VENV).installed

.PHONY: demo test lint bench agents

demo: $(INSTALLED)
	@out=runs/demo-$$(date +%Y%m%d-%H%M%S) && set -x && \
	$(BIN)/gridnav train --out $$out && \
	$(BIN)/gridnav eval $$out --size 28 && \
	$(BIN)/gridnav render $$out --out $$out/episodes.gif

test: $(INSTALLED)
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal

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

# If the CPU build is out of reach, PyPI's will do. moviepy asks for an old Pillow but works with the
# newest, which is what most users have.
$(INSTALLED): setup.cfg | $(VENV)
ifdef CPU_ONLY
	-$(BIN)/pip install --quiet --upgrade --no-deps --retries 1 --index-url $(TORCH_INDEX) torch
endif
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(BIN)/pip install --quiet --upgrade --no-warn-conflicts pillow
	touch $@

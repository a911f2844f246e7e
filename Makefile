PYTHON ?= python3
BIN := .venv/bin
# PyPI's torch for Linux brings gigabytes of CUDA. With no NVIDIA driver, take the CPU build.
TORCH ?= $(if $(shell command -v nvidia-smi),torch,torch==2.13.0)
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu

.PHONY: demo test lint bench agents

demo: .venv/installed
	@out=runs/demo-$$(date +%Y%m%d-%H%M%S) && set -x && \
	$(BIN)/gridnav train --out $$out && \
	$(BIN)/gridnav eval $$out --size 28 && \
	$(BIN)/gridnav render $$out --out $$out/episodes.gif

test: .venv/installed
	$(BIN)/python -m pytest

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed
	$(BIN)/pip install --quiet --editable '.[bench]'
	$(BIN)/python -m benchmarks

# Retrains the shipped agents.
agents: .venv/installed
	set -e; out=$$(mktemp -d); for planner in vin converged; do \
	  $(BIN)/gridnav train --planner $$planner --algo none --out $$out/$$planner; \
	  cp $$out/$$planner/agent.safetensors agents/pretrained/$$planner.safetensors; \
	done

.venv/installed: setup.cfg
	$(PYTHON) -m venv .venv
ifneq ($(findstring ==,$(TORCH)),)
	$(BIN)/pip install --quiet --no-deps --no-index '$(TORCH)' 2>/dev/null || \
	$(BIN)/pip install --quiet --no-deps --index-url $(TORCH_INDEX) '$(TORCH)'
endif
	$(BIN)/pip install --quiet '$(TORCH)' --editable '.[dev]'
	touch $@

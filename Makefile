# Needs only Python 3.11 or later. Packages go in .venv, and OpenFOAM in PCGBANDIT_HOME.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
OLDEST := $(VENV)/oldest
CXX_SOURCES = $(shell find openfoam_plugin pcgbandit_server tests benchmarks -name lnInclude -prune -o -type f \
	\( -name '*.[CH]' -o -name '*.[ch]pp' -o -name '*.h' \) -print)
# Python's Docker images set this, and each command of a test would then compile its modules anew.
unexport PYTHONDONTWRITEBYTECODE
CORE_SOURCES = $(wildcard $(addprefix openfoam_plugin/,linalg/*pp linalg/*/*pp python/*pp))

.PHONY: demo install test test-oldest lint format clean

demo: install
	$(BIN)/pcgbandit compare pitzDaily --end-time 0.01 --output runs/demo-$$(date +%Y%m%d-%H%M%S)

install: $(VENV)/.installed
	$(BIN)/pcgbandit install

test: $(VENV)/.installed-dev install
	$(BIN)/pytest -n auto --maxprocesses 8 --dist loadgroup $(PYTEST_ARGS)

# The quick tests of each library's use, on the lowest version of it that pyproject.toml allows.
test-oldest: $(VENV)/.installed-dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(OLDEST)
	$(BIN)/uv pip install --quiet --python $(OLDEST) --resolution lowest-direct --editable '.[neural]'
	$(BIN)/uv pip install --quiet --python $(OLDEST) pytest pytest-xdist fipy scikit-fem
	$(OLDEST)/bin/pytest -n auto --maxprocesses 8 -m 'not (openfoam or docker or browser)' \
		$(addprefix tests/,containers editing released report server/test_access.py setup sparse)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run -Werror $(CXX_SOURCES)

format: $(VENV)/.installed-dev
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	$(BIN)/clang-format -i $(CXX_SOURCES)

clean:
	rm -rf .venv dist .*_cache

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"PCGBandit needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml $(CORE_SOURCES) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/pip install --quiet --editable '.[dev,neural]'
	@touch $@

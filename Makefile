PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
EVERYTHING := '.[dask,dev,documents,langchain,postgres,server]'

.PHONY: demo test check-wheel weights lint format constraints

demo: $(INSTALLED)
	$(BIN)/chidu demo

test: $(INSTALLED)
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest --numprocesses 3 --dist worksteal

# Installs the wheel into new environments, bare and with each extra, and runs its jobs there.
check-wheel: $(INSTALLED)
	$(BIN)/python tools/check_wheel.py

# Trains the keyless judges again, in an environment of its own. DATA is the folder of the public sets.
# PyTorch needs an older mpmath than the pinned one.
# The MALLOC settings keep glibc from handing each large tensor back to the system.
weights:
	@test -n "$(DATA)" || { echo "Name the folder of the public sets: make weights DATA=FOLDER"; exit 2; }
	$(PYTHON) -m venv .tools/training
	grep -v '^mpmath==' constraints.txt > .tools/training/constraints.txt
	.tools/training/bin/pip install --quiet --constraint .tools/training/constraints.txt -e . -r training/requirements.txt
	MALLOC_MMAP_THRESHOLD_=4000000000 MALLOC_TRIM_THRESHOLD_=8000000000 .tools/training/bin/python training/train.py "$(DATA)" $(OPTIONS)

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(INSTALLED)
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

# Pins what a new environment resolves to today.
constraints:
	$(PYTHON) -m venv --clear .tools/resolve
	.tools/resolve/bin/pip install --quiet -e $(EVERYTHING)
	.tools/resolve/bin/pip list --format=freeze --exclude-editable --exclude pip --exclude setuptools > constraints.txt
	rm -r .tools/resolve

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "chidu needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt -e $(EVERYTHING)
	touch $@

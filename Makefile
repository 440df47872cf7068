PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
BIN := .venv/bin
READY := .venv/.ready
SITE_READY := .venv/.site-ready
INSTALL := $(BIN)/pip install

.PHONY: demo test lab site lint

demo: $(READY)
	$(BIN)/cot-course study --dataset practice --limit 20 --out runs/demo

# One thread each, since processes that share cores slow each other tenfold.
# The tests start hundreds of processes, which would each compile the kit if none could cache it.
test: $(READY)
	$(BIN)/python -m compileall -q course_utils
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal

# The whole course is served, since the lessons link to assignments, docs and source files.
lab: $(READY)
	$(BIN)/jupyter lab --ServerApp.root_dir=. --ContentsManager.preferred_dir=notebooks

site: $(SITE_READY)
	$(BIN)/python -m website build/site

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Only a change of Python starts the environment afresh.
$(BIN)/pip: .python-version
	@$(PYTHON) -c 'import sys; (3, 13) <= sys.version_info[:2] <= (3, 14) or sys.exit("The kit needs Python 3.14 or 3.13, since Outlines has no build for 3.15. Install one and name it: make demo PYTHON=/path/to/python3.14")'
	$(PYTHON) -m venv --clear .venv

$(READY): $(BIN)/pip pyproject.toml constraints.txt
# Outlines declares Python below 3.14, but its compiled core is built for 3.14 and our tests pass there.
	$(BIN)/pip install --quiet --constraint constraints.txt --no-deps --ignore-requires-python outlines
	$(INSTALL) --quiet --constraint constraints.txt --editable ".[lab,mark,dev]"
# The tests read Qwen's vocabulary from this wheel, and import none of its code.
	$(BIN)/pip install --quiet --constraint constraints.txt --no-deps qwen-agent
	touch $@

$(SITE_READY): $(READY)
	$(INSTALL) --quiet --constraint constraints.txt --editable ".[site]"
	touch $@

# Each target sets up what it needs in $(VENV), using pip as you have configured it.
PYTHON ?= python3
VENV ?= .venv
# The torch release that the tests ran on. For the newest, use: make TORCH=torch test
TORCH ?= torch==2.13.0
DEMO_DIR ?= demo-output

BIN := $(VENV)/bin
INSTALL := "$(BIN)/python" -m pip install --disable-pip-version-check "$(TORCH)" --editable
# A stamp is written only after its step succeeds, so an interrupted step runs again.
READY := $(VENV)/.ready
VARIANT := $(shell printf '%s' '$(TORCH) $(CURDIR)' | cksum | cut -d ' ' -f 1)

.PHONY: demo test lint figures clean
.NOTPARALLEL:

demo: $(READY)-run-$(VARIANT)
	"$(BIN)/python" -m neuromvica demo "$(DEMO_DIR)"

test: $(READY)-test-$(VARIANT)
	OMP_NUM_THREADS=1 "$(BIN)/python" -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(READY)-lint-$(VARIANT)
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports" --no-logo

figures: $(READY)-run-$(VARIANT)
	work=$$(mktemp -d) && "$(BIN)/python" docs/run_examples.py docs/tutorial.md "$$work" && \
		cp "$$work"/*.png "$$work"/demo-output/*.png docs/figures && rm -r "$$work"

clean:
	rm -rf .venv demo-output

$(READY):
	@"$(PYTHON)" -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
		echo "neuromvica needs Python 3.11 or newer, and '$(PYTHON)' is older or missing." >&2; \
		echo "Name another one, as in: make PYTHON=python3.12 $(MAKECMDGOALS)" >&2; exit 1; }
	"$(PYTHON)" -m venv "$(VENV)"
	@touch "$@"

$(READY)-%-$(VARIANT): pyproject.toml $(READY)
	@rm -f "$(READY)-$*"-*
	$(INSTALL) ".$(if $(filter run,$*),,[$*])"
	@touch "$@"

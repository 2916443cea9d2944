# The version in .python-version is the functions' runtime, which `sam build` and MiniStack need.
RUNTIME_VERSION := $(shell cat .python-version)
RUNTIME_PYTHON ?= $(or $(shell scripts/find_python.sh $(RUNTIME_VERSION)),$(error Set RUNTIME_PYTHON))
# Everything else also runs on newer versions.
PYTHON ?= $(or $(shell scripts/find_python.sh $(RUNTIME_VERSION) 3.15),python3)
BIN := .venv/bin

# Nothing here may reach AWS.
export AWS_EC2_METADATA_DISABLED := true
export SAM_CLI_TELEMETRY := 0

.PHONY: demo test test-unit test-deployed test-install test-infrastructure simulate lint format bench docs pin

demo: .venv/demo.stamp  ## Diagnose a simulated incident, such as: make demo SCENARIO=hot-key
	@$(BIN)/throttle-doctor demo $(SCENARIO)

test: .venv/dev.stamp  ## Run the unit, integration and simulation tests
	$(BIN)/pytest -q -n auto --dist worksteal

test-unit: .venv/dev.stamp  ## Run only the unit tests, which need no mock of AWS
	$(BIN)/pytest -q -n auto --dist worksteal tests/unit

test-deployed: .venv/dev.stamp .venv-deploy/stamp .venv-ministack/stamp  ## Deploy and run the stack on MiniStack
	PATH="$(CURDIR)/.venv-deploy/bin:$(CURDIR)/.venv-ministack/bin:$$PATH" $(BIN)/pytest -q tests/e2e

test-install: .venv/dev.stamp  ## Install the committed code from a wheel and from git, on Python 3.14 and 3.15
	scripts/check_install.sh

test-infrastructure: .venv/dev.stamp  ## Validate the snippets with the CDK and OpenTofu (needs npm and micromamba)
	$(BIN)/python -m scripts.check_infrastructure

simulate: .venv/dev.stamp  ## Check the incident invariants over 1,000 simulated table-days
	$(BIN)/python -m tests.simulation

bench: .venv/dev.stamp  ## Count calls and series, and time every command and handler
	$(BIN)/python -m benchmarks

docs: .venv/demo.stamp  ## Regenerate the page on causes, and the JSON Schemas
	$(BIN)/python scripts/causes_page.py > docs/causes.md
	$(BIN)/python scripts/json_schemas.py

lint: .venv/dev.stamp  ## Check style, types, import contracts and templates
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/cfn-lint template.yaml spoke.yaml pager.yaml

format: .venv/dev.stamp  ## Apply ruff's fixes and formatting
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format --quiet .

pin:  ## Pin the latest releases that each requirements .in file allows (needs uv)
	for name in $(basename layers/core/requirements.in $(sort $(wildcard requirements/*.in))); do \
		uv pip compile --quiet --upgrade --universal --no-header --no-annotate \
			--python-version $(RUNTIME_VERSION) $$name.in -o $$name.txt || exit; \
	done

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/%.stamp: requirements/%.txt pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check -r $< -e .
	@touch $@

.venv-%/stamp: requirements/%.txt
	$(RUNTIME_PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check -r $<
	@touch $@

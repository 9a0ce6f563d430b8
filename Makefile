# Needs only make and Python 3.11 or later. Each target installs what it needs into .venv.

RECENT := import sys; sys.exit(sys.version_info < (3, 11))
PYTHON ?= $(shell for name in python3 python3.14 python3.13 python3.12 python3.11 python; do \
	$$name -c '$(RECENT)' 2>/dev/null && echo $$name && break; done)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
# Outside the clone, so that the next clone finds the live model built.
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/turnwheel
LLAMA := $(CACHE)/llama.cpp-9222
LIVE_MODEL := $(CACHE)/model-$(firstword $(shell cksum scripts/build_live_model.py)).gguf

.PHONY: help demo test test-browser test-chat test-cluster test-deploy test-install test-postgres test-stress test-live \
	lint chaos bench constraints

help:
	@echo "make demo         kill a worker inside a tool, and watch the turn finish; ARGS=--console shows it"
	@echo "make test         lint, then run the tests"
	@echo "make test-stress  test with lost workers and servers, tools that misbehave, and a fuzzer"
	@echo "make test-cluster test on Redis Cluster, and briefly on Redis 8 and Valkey"
	@echo "make test-browser test the console in Chromium"
	@echo "make test-chat    hold conversations through the AI SDK's and AG-UI's own clients; needs npm"
	@echo "make test-deploy  test the chart, the Compose file, a restore, and the upgrade from 0.1"
	@echo "make test-install install each way that the docs give, and run what was installed"
	@echo "make test-postgres test the archive on PostgreSQL"
	@echo "make test-live    run turns on a small real model; needs micromamba and 2 GB of downloads"
	@echo "make lint         ruff, mypy, the layers of imports, and the Lua"
	@echo "make chaos        kill workers and Redis at random, and check the guarantees"
	@echo "make bench        run the benchmarks"
	@echo "make constraints  pin new dependencies; with ARGS=--upgrade, move every pin forward"
	@echo "ARGS=... is passed on to the command, as in: make test ARGS=tests/cli"

demo: .venv/.base $(if $(filter --console,$(ARGS)),.venv/.gateway)
	@$(BIN)/turnwheel demo $(ARGS)

test: lint $(if $(shell command -v npm),node_modules/.installed)
	$(BIN)/python -m pytest --numprocesses 4 $(ARGS)

test-stress: .venv/.dev
	$(BIN)/python -m pytest --numprocesses 4 tests/gateway/test_document.py tests/faults tests/chaos tests/hasty $(ARGS)

# scripts/install-test-tools puts the other servers in .tools. Without them, only CI fails.
OTHER_SERVERS := $(if $(CI),.tools/redis/bin .tools/valkey/bin,$(wildcard .tools/redis/bin .tools/valkey/bin))
test-cluster: .venv/.dev
	$(BIN)/python -m pytest tests/cluster $(ARGS)
	for folder in $(OTHER_SERVERS); do \
		TEST_REDIS_BIN=$$folder $(BIN)/python -m pytest tests/engine/test_turns.py tests/cluster/test_faults.py \
			-k 'test_turns or slots_move or failover' || exit; \
	done

test-browser: .venv/.dev $(if $(shell command -v npm),node_modules/.installed)
	$(BIN)/python -m pytest tests/browser $(ARGS)

test-chat: .venv/.dev $(if $(shell command -v npm),node_modules/.installed)
	$(BIN)/python -m pytest tests/chat_clients $(ARGS)

test-deploy: .venv/.dev
	$(BIN)/python -m pytest --numprocesses 3 tests/deploy tests/upgrade $(ARGS)

test-install: .venv/.dev
	$(BIN)/python -m pytest tests/install $(ARGS)

test-postgres: .venv/.dev
	TEST_ARCHIVE=postgres $(BIN)/python -m pytest tests/archive $(ARGS)

test-live: .venv/.dev $(LLAMA)/.installed $(LIVE_MODEL)
	LLAMA_SERVER='$(LLAMA)/bin/llama-server' LIVE_MODEL='$(LIVE_MODEL)' $(BIN)/python -m pytest tests/live $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(if $(or $(CI),$(shell command -v luacheck)),luacheck --quiet --codes shared workers,@echo "luacheck is not installed, so the Lua was not linted.")

chaos: .venv/.dev
	$(BIN)/python -m tests.chaos $(ARGS)

bench: .venv-bench/.installed
	.venv-bench/bin/python -m benchmarks $(ARGS)

constraints: .venv/.pip
	$(BIN)/python scripts/pin_dependencies.py $(ARGS)

# Dependency groups need pip 25.1, which is newer than the one that Python 3.11 and 3.12 bring.
.venv/.pip:
	@test -n "$(PYTHON)" || { echo "Python 3.11 or later is needed. Name it: make PYTHON=/path/to/python" >&2; exit 1; }
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check 'pip>=25.1'
	@touch $@

.venv/.base: .venv/.pip pyproject.toml constraints.txt
	$(INSTALL) --editable .
	@touch $@

.venv/.gateway: .venv/.base
	$(INSTALL) --editable '.[gateway]'
	@touch $@

.venv/.dev: .venv/.pip pyproject.toml constraints.txt
	$(INSTALL) --editable '.[all]' --group dev
	@touch $@

# Its own environment: the peers stay out of the tests, and the test tools out of the figures.
.venv-bench/.installed: .venv/.pip pyproject.toml constraints.txt
	$(BIN)/python -m venv .venv-bench
	$(BIN)/python -m pip --python .venv-bench install --quiet --disable-pip-version-check \
		--constraint constraints.txt --editable '.[gateway]' --group bench
	@touch $@

$(LLAMA)/.installed:
	rm -rf '$(LLAMA)'
	micromamba create --yes --quiet --prefix '$(LLAMA)' --override-channels --channel conda-forge 'llama.cpp=9222=cpu*'
	@touch $@

$(LIVE_MODEL): | .venv/.pip
	$(INSTALL) --group live
	mkdir -p '$(CACHE)'
	$(BIN)/python scripts/build_live_model.py $@

# The reference MCP servers and the chat clients. Without npm, the tests that need them skip.
node_modules/.installed: package.json
	npm install --no-package-lock --no-audit --no-fund --ignore-scripts --loglevel=error
	@touch $@

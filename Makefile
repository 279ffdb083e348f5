PYTHON ?= python3
BIN := .venv/bin
JOB ?= jobs/$(if $(and $(ES_URL),$(filter-out demo,$(MAKECMDGOALS))),cluster,demo).toml
DATA ?= data

# `make features` and `make train` go on with the values that `make index` was last given.
quoted = '$(subst ','\'',$1)'
MEMORY := .make/$(firstword $(shell echo $(call quoted,$(JOB) $(OUT)) | cksum))
REMEMBERED := TRAIN TEST ANALYZER
ifeq ($(filter-out features train,$(or $(MAKECMDGOALS),demo)),)
ANALYZER := $(or $(ANALYZER),$(shell cat $(MEMORY)/ANALYZER 2>/dev/null))
ifndef TRAIN
TRAIN := $(shell cat $(MEMORY)/TRAIN 2>/dev/null)
TEST := $(or $(TEST),$(shell cat $(MEMORY)/TEST 2>/dev/null))
endif
endif
export TRAIN TEST OUT ANALYZER JOB DATA

# The shell reads the values from the environment, so a path may hold spaces and quotes.
FLAGS = --job "$$JOB" $(if $(TRAIN),--train "$$TRAIN") $(if $(TEST),--test "$$TEST") \
	$(if $(OUT),--out "$$OUT") $(if $(ANALYZER),--set "analysis.analyzer=$$ANALYZER")
USES_STANZA := $(if $(ANALYZER),$(findstring stanza,$(ANALYZER)),$(shell grep -s '^analyzer.*stanza' "$(JOB)"))
USES_ENCODER := $(shell grep -s '^encoder' "$(JOB)")
INSTALLED := .venv/has-serve $(if $(USES_STANZA),.venv/has-stanza) $(if $(USES_ENCODER),.venv/has-encoder)
DEVELOPING := .venv/has-serve .venv/has-stanza .venv/has-encoder .venv/has-dev
BENCHMARKS = features latency interfaces scale $(if $(wildcard $(DATA)/sets),sets tasks scores audit encoder workflow)

HAS_TORCH = ls .venv/lib/*/site-packages/torch >/dev/null 2>&1
define CUDA_NOTICE
This installs PyTorch. On Linux it comes with CUDA libraries, and the install grows to about 6 GB.
Without a GPU you need none of them. Press Ctrl-C, install the CPU build, and run make again:
    $(BIN)/pip install torch --index-url https://download.pytorch.org/whl/cpu
endef
export CUDA_NOTICE

define NEXT_STEPS

Next, try the model:
    source .venv/bin/activate
    es-features explain $(or $(OUT),out/demo) "A waste of my time."
    es-features serve $(or $(OUT),out/demo)
Or train on your own file:
    es-features run --train FILE --out out/mine
endef
export NEXT_STEPS

.PHONY: demo index features train study test lint bench install up down
.NOTPARALLEL:

demo: JOB = jobs/demo.toml
demo: $(INSTALLED)
	$(BIN)/es-features run $(FLAGS)
	@echo "$$NEXT_STEPS" >&2

index: $(INSTALLED)
	$(BIN)/es-features $@ $(FLAGS)
	@mkdir -p $(MEMORY) && echo '*' >.make/.gitignore
	@$(foreach name,$(REMEMBERED),printf %s "$$$(name)" >$(MEMORY)/$(name);)

study: .venv/has-study
train study: $(INSTALLED)
	$(BIN)/es-features $@ $(FLAGS)

features: $(if $(ES_URL),.venv/has-serve,$(INSTALLED))
	$(BIN)/es-features $@ $(FLAGS)

install: $(INSTALLED)

test: $(DEVELOPING)
	$(BIN)/python -m pytest

lint: $(DEVELOPING)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/has-serve .venv/has-encoder .venv/has-bench
	for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name "$$DATA" || exit; done

up:
	docker compose up --detach --wait

down:
	docker compose down

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-%: pyproject.toml constraints.txt | $(BIN)/python
	$(if $(filter stanza encoder,$*),@$(HAS_TORCH) || [ "$$(uname)" != Linux ] || echo "$$CUDA_NOTICE" >&2)
	@# A torch that is already installed, such as the CPU build, is kept whatever its version.
	@if $(HAS_TORCH); then grep -v '^torch==' constraints.txt; else cat constraints.txt; fi >.venv/constraints.txt
	$(BIN)/python -m pip install --quiet --constraint .venv/constraints.txt --editable ".[$*]"
	@$(BIN)/python -m compileall -q es_features # pip leaves that out for an editable install
	@touch $@

# Every target sets up the virtual environment first. `make help` lists them.

# TensorFlow has no build for a later Python yet.
PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
VENV ?= .venv
BIN := $(VENV)/bin
EXTRAS ?= test,kaggle,litert,onnx
# The extra for an NVIDIA GPU. It has a mark of its own, so it is added whenever make first meets one.
ifeq ($(origin CUDA_EXTRA),undefined)
CUDA_EXTRA := $(shell nvidia-smi -L >/dev/null 2>&1 && echo $(if $(filter jax,$(KERAS_BACKEND)),jax-cuda,cuda))
endif
READY := $(VENV)/.installed $(if $(CUDA_EXTRA),$(VENV)/.installed-$(CUDA_EXTRA))
PIP_INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
OPTIONS = $(if $(DATA),--data "$(DATA)") $(ARGS)
STUDY_OPTIONS = $(if $(DATASET),--dataset "$(DATASET)") $(OPTIONS)
STUDIES := compare-optimizers compare-patch-sizes compare-segments compare-models compare-graph-models \
	compare-explanations compare-figures compare-lite ablate-cbam ablate-edges check-unsure check-labels check-kills check-scale
OWN_DATA_STUDIES := compare-papers compare-sources compare-tiles compare-tasks compare-severity check-seasons check-incidence

.PHONY: help install test lint benchmark benchmark-long measure-gpu $(STUDIES) $(OWN_DATA_STUDIES) FORCE
.DEFAULT_GOAL := help

help:
	@echo "make train-MODEL-DATASET     train, report and export; for example train-plantxvit-apple"
	@echo "make explain-MODEL-DATASET   heatmaps by every method for a test photo of each class"
	@echo "make export-MODEL-DATASET    a checked SavedModel; ARGS='--format litert' or onnx for the others"
	@echo "make data-DATASET            download a data set, or unpack ARCHIVE=file or folder of zips"
	@echo "make STUDY                   one of: $(STUDIES) $(OWN_DATA_STUDIES)"
	@echo "make compare-sources         train on one source of photos and test on another"
	@echo "make benchmark               time the features beside their rivals"
	@echo "make benchmark-long          time the main command and dinov2 on whole data sets, from a cold cache"
	@echo "make measure-gpu             training throughput and the full recipe's accuracy, on a GPU"
	@echo "make test, lint, install"
	@echo
	@echo "DATA=folder holds the data sets (default: data). DATASET=name picks a study's data."
	@echo "ARGS='--epochs 5' passes options on. The data set 'sample' needs no download."

install: $(READY)

is_right_python = $(1) --version 2>/dev/null | grep -qF "Python $(PYTHON_VERSION)."

$(VENV)/.installed: setup.cfg constraints.txt .python-version
	@$(call is_right_python,$(PYTHON)) || \
		{ echo "Python $(PYTHON_VERSION) is needed. Install it, or name yours with PYTHON=PATH." >&2; exit 1; }
	@test ! -e $(BIN)/python || $(call is_right_python,$(BIN)/python) || \
		{ echo "$(VENV) was made with another Python than $(PYTHON_VERSION). Remove it, or name a new folder with VENV=." >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)
	$(PIP_INSTALL) ".[$(EXTRAS)]"
	@touch $@

$(VENV)/.installed-%: $(VENV)/.installed
	$(PIP_INSTALL) ".[$*]"
	@touch $@

data-%: $(READY) FORCE
	@$(BIN)/python -m data_prep $* $(if $(ARCHIVE),--archive "$(ARCHIVE)") $(OPTIONS)

train-%: $(READY) FORCE
	@$(BIN)/python -m experiments.make_targets train $* $(OPTIONS)

explain-%: $(READY) FORCE
	@$(BIN)/python -m experiments.make_targets explain $* $(OPTIONS)

export-%: $(READY) FORCE
	@$(BIN)/python -m experiments.make_targets export $* $(OPTIONS)

$(OWN_DATA_STUDIES): $(READY)
	@$(BIN)/python -m experiments.$(subst -,_,$@) $(ARGS) $(if $(DATA),--data "$(DATA)")

$(STUDIES) benchmark: $(READY)
	@$(BIN)/python -m experiments.$(subst -,_,$@) $(STUDY_OPTIONS)

benchmark-long: $(READY)
	@$(BIN)/python -m experiments.benchmark --only main-command,dinov2-to-timm --dataset apple2021 $(OPTIONS)

measure-gpu: $(READY)
	@$(BIN)/python -m experiments.benchmark --only gpu --dataset "$(or $(DATASET),apple2021)" $(OPTIONS)
	@for name in $(or $(DATASET),apple2021 sugarcane); do \
		$(BIN)/python -m experiments.compare_models --dataset $$name --recipe full $(OPTIONS) || exit; \
	done

test: $(READY)
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The way in on Debian 12. Each target installs what it lacks; docs/development.md has the details.
.DEFAULT_GOAL := build
.PHONY: build demo test lint format docs bench parity configure build-packages lint-packages clean
.NOTPARALLEL:

PYTHON ?= python3
BUILD := build/default
VENV := .venv/bin

BUILD_PACKAGES := ca-certificates ccache cmake g++ git mold ninja-build python3-dev python3-venv \
	llvm-19-dev zlib1g-dev libzstd-dev libfmt-dev libprotozero-dev libcli11-dev nlohmann-json3-dev \
	libgtest-dev libgmock-dev librapidcheck-dev opencl-c-headers
LINT_PACKAGES := clang-format-19 clang-tidy-19

CPP_FILES = $(shell find include src tests python -name '*.[ch]pp' -o -name '*.h')

build: configure
	cmake --build $(BUILD)

demo: configure
	cmake --build $(BUILD) --target plait_command
	$(VENV)/python examples/digits.py build/demo
	$(BUILD)/plait run build/demo/digits.onnx --input images=build/demo/images.npy

test: build
	$(BUILD)/tests/plait_tests --gtest_brief=1
	$(VENV)/python -m pytest -q

lint: lint-packages configure
	clang-format-19 --dry-run --Werror $(CPP_FILES)
	$(VENV)/ruff format --check
	$(VENV)/ruff check
	$(VENV)/mypy
	$(VENV)/python tools/check_layers.py
	$(VENV)/python tools/tidy.py

format: lint-packages .venv/installed
	clang-format-19 -i $(CPP_FILES)
	$(VENV)/ruff check --select I --fix
	$(VENV)/ruff format

docs: build
	PYTHONPATH=$(BUILD)/python $(VENV)/python tools/operators_page.py

bench: build .venv/installed-bench
	PYTHONPATH=$(BUILD)/python $(VENV)/python -m bench $(ARGS)

parity: build .venv/installed-bench
	PYTHONPATH=$(BUILD)/python $(VENV)/python -m bench.parity $(ARGS)

clean:
	rm -rf build

configure: .venv/installed
	cmake --preset default --log-level=WARNING

build-packages:
	@tools/install_packages.sh $(BUILD_PACKAGES)

lint-packages:
	@tools/install_packages.sh $(LINT_PACKAGES)

.venv/installed: requirements.txt | build-packages
	test -x $(VENV)/pip || $(PYTHON) -m venv .venv
	$(VENV)/python -m pip install --quiet -r $<
	@touch $@

.venv/installed-bench: bench/requirements.txt .venv/installed
	$(VENV)/python -m pip install --quiet -r $<
	@touch $@

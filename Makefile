# The way in on Debian 12. Each target installs what it lacks; docs/development.md has the details.
.DEFAULT_GOAL := build
.PHONY: build demo test lint format docs bench parity configure build-packages lint-packages clean
.PHONY: trainium test-packages vendors test-opencl test-newer-pocl bench-cuda pack-cuda
.PHONY: generation bench-generation
.PHONY: classical kokoro clients examples wheel test-wheel provider-headers
.PHONY: torch-packages test-torch test-torch-cuda bench-torch
.PHONY: differential fuzz test-large test-asan test-ubsan test-tsan
.NOTPARALLEL:

PYTHON ?= python3
BUILD := build/default
VENV := .venv/bin
CONDA_HIP := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/plait-dev/hip
CONDA_POCL := $(dir $(CONDA_HIP))pocl
# The stable ABI's wheel is built with the first, and checked on each.
CONDA_PYTHONS := $(foreach version,3.12 3.13 3.14,$(dir $(CONDA_HIP))python-$(version)/bin/python)
STABLE_PIP := $(firstword $(CONDA_PYTHONS)) -m pip --quiet --disable-pip-version-check
WHEEL_BUILDER := scikit-build-core==1.2.1
# cmake/provider.cmake looks here.
CONDA_ORT := $(dir $(CONDA_HIP))onnxruntime
# One for each version of Python, since the module is built for that of .venv.
TORCH_VENV = $(dir $(CONDA_HIP))torch-$(shell $(VENV)/python -c 'import sys; print(sys.implementation.cache_tag)')
ROCM_PATH ?= $(CONDA_HIP)

BUILD_PACKAGES := ca-certificates ccache cmake g++ git mold ninja-build python3-dev python3-venv \
	llvm-19-dev zlib1g-dev libzstd-dev libfmt-dev libprotozero-dev libcli11-dev nlohmann-json3-dev \
	libgtest-dev libgmock-dev librapidcheck-dev opencl-c-headers libxxhash-dev \
	libminizip-dev libutfcpp-dev g++-aarch64-linux-gnu
# An OpenCL device, its race detector, ocloc and hiprtc.
TEST_PACKAGES := chromium ocl-icd-libopencl1 pocl-opencl-icd oclgrind intel-opencl-icd libamdhip64-5 \
	qemu-user pkgconf libdlpack-dev
LINT_PACKAGES := clang-format-19 clang-tidy-19

CPP_FILES = $(shell find include src tests python -name '*.[ch]pp' -o -name '*.h' ! -path '*/stored/*')

build: configure
	cmake --build $(BUILD)

demo: configure
	cmake --build $(BUILD) --target plait_command
	$(VENV)/python examples/digits.py build/demo
	$(BUILD)/plait run build/demo/digits.onnx --input images=build/demo/images.npy

test: build test-packages .venv/installed-tilelens .venv/installed-rapidocr
	$(BUILD)/tests/plait_tests --gtest_brief=1
	$(VENV)/python -m pytest -q -n auto --maxprocesses 8 --dist worksteal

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
	PYTHONPATH=$(BUILD)/python $(VENV)/python tools/architecture_page.py

bench: build .venv/installed-bench
	PYTHONPATH=$(BUILD)/python $(VENV)/python -m bench $(ARGS)

parity: build .venv/installed-bench
	PYTHONPATH=$(BUILD)/python $(VENV)/python -m bench.checks.parity $(ARGS)

kokoro: build .venv/installed-bench
	PYTHONPATH=$(BUILD)/python $(VENV)/python -m bench.checks.kokoro $(ARGS)

generation: build .venv/installed-genai
	PYTHONPATH=$(BUILD)/python $(VENV)/python -m bench.checks.generation $(ARGS)

bench-generation: build .venv/installed-genai .venv/installed-llama
	PYTHONPATH=$(BUILD)/python $(VENV)/python -m bench.speed.generation $(ARGS)

clients: build .venv/installed-clients
	PYTHONPATH=$(BUILD)/python:.venv/clients $(VENV)/python -m bench.checks.clients $(ARGS)

classical: build .venv/installed-classical
	PYTHONPATH=$(BUILD)/python $(VENV)/python -m bench.checks.classical $(ARGS)

examples: build .venv/installed-ray
	set -e; for name in embed_sentences classify_image embed_with_ray; do \
	  PYTHONPATH=$(BUILD)/python $(VENV)/python -m examples.$$name; echo; done

# The objects are those of `make build`, from ccache.
wheel test-wheel: export CMAKE_CXX_COMPILER_LAUNCHER := ccache
wheel test-wheel: export CCACHE_NOHASHDIR := 1
wheel test-wheel: export CXX := $(if $(filter default,$(origin CXX)),c++,$(CXX))
wheel: export CCACHE_BASEDIR := $(CURDIR)
wheel: provider-headers .venv/installed-wheel $(firstword $(CONDA_PYTHONS))
	rm -rf build/unrepaired dist
	$(VENV)/pip wheel --quiet --no-deps --no-build-isolation -w build/unrepaired .
	$(STABLE_PIP) install --root-user-action=ignore -c requirements.txt nanobind $(WHEEL_BUILDER)
	$(STABLE_PIP) wheel --no-deps --no-build-isolation -w build/unrepaired -C build-dir=build/stable-wheel .
	PATH="$(CURDIR)/$(VENV):$$PATH" auditwheel repair -w dist build/unrepaired/*.whl

test-wheel: wheel $(CONDA_PYTHONS)
	$(VENV)/python tools/check_wheel.py dist/*.whl --newer $(CONDA_PYTHONS)

$(dir $(CONDA_HIP))python-%/bin/python:
	micromamba create --quiet --yes --prefix $(@:/bin/python=) -c conda-forge python=$* pip

provider-headers: $(CONDA_ORT)/LICENSE

# The wheel needs the licence, which is in the package but is not installed with it.
$(CONDA_ORT)/LICENSE:
	micromamba create --quiet --yes --prefix $(CONDA_ORT) -c conda-forge 'onnxruntime-cpp=1.24.2=*_cpu'
	cp "$$(grep -oP '"extracted_package_dir": "\K[^"]*' $(CONDA_ORT)/conda-meta/onnxruntime-cpp-*.json)/info/licenses/LICENSE" $@

test-torch: build torch-packages
	$(TORCH_VENV)/bin/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal tests/pytorch $(ARGS)

test-torch-cuda: build torch-packages
	$(TORCH_VENV)/bin/python -m pytest -q tests/pytorch/on_cuda.py $(ARGS)

bench-torch: build .venv/installed-bench
	PYTHONPATH=$(BUILD)/python $(VENV)/python -m bench.speed.inductor $(ARGS)

trainium: build .venv/installed-bench
	PYTHONPATH=$(BUILD)/python $(VENV)/python -m bench.checks.trainium $(ARGS)

vendors: export ROCM_PATH := $(ROCM_PATH)
vendors: build test-packages .venv/installed-bench $(ROCM_PATH)/lib/libhiprtc.so
	$(BUILD)/tests/plait_tests --gtest_also_run_disabled_tests --gtest_filter='*WithEachCompiler*'
	PLAIT_REAL_MODELS=1 $(VENV)/python -m pytest -q tests/python/gpu/test_vendor_compilers.py

$(CONDA_HIP)/lib/libhiprtc.so:
	micromamba create --quiet --yes --prefix $(CONDA_HIP) -c conda-forge hip-runtime-amd=6.3

DEVICE_SUITE = PYTHONPATH=$(BUILD)/python:tests/python $(VENV)/python -m gpu.suite

test-opencl: build test-packages .venv/installed-bench
	$(DEVICE_SUITE) pocl $(ARGS)

test-newer-pocl: build test-packages .venv/installed-bench $(CONDA_POCL)/lib/libpocl.so
	PLAIT_TEST_PLATFORMS=newer-pocl $(VENV)/python -m pytest -q -m device
	$(DEVICE_SUITE) newer-pocl -k '^model/' $(ARGS)

$(CONDA_POCL)/lib/libpocl.so:
	micromamba create --quiet --yes --prefix $(CONDA_POCL) -c conda-forge pocl-cpu=7.1

DIFFERENTIAL = PYTHONPATH=$(BUILD)/python:tests/python $(VENV)/python -m differential

differential: build test-packages
	$(DIFFERENTIAL) --graphs 20000 $(ARGS)
	$(DIFFERENTIAL) --graphs 5000 --target cpu:x86-64-v3 $(ARGS)
	$(DIFFERENTIAL) --graphs 1000 --target opencl $(ARGS)

fuzz: build
	@tools/install_packages.sh clang-19 libclang-rt-19-dev
	cmake --preset fuzz --log-level=WARNING
	cmake --build build/fuzz --target fuzzers
	PYTHONPATH=$(BUILD)/python $(VENV)/python tools/fuzz.py $(ARGS)

# Intel's OpenCL driver opens libraries in a way that the sanitizers refuse.
SANITIZED = OCL_ICD_VENDORS=/etc/OpenCL/vendors/pocl.icd \
	LSAN_OPTIONS=suppressions=$(CURDIR)/tests/leaks.supp

test-asan test-ubsan test-tsan: test-%: .venv/installed test-packages
	cmake --preset $* --log-level=WARNING
	cmake --build build/$* --target plait_tests
	$(SANITIZED) PLAIT_LARGE_TESTS=1 build/$*/tests/plait_tests --gtest_brief=1 $(ARGS)

test-large: build
	PLAIT_LARGE_TESTS=1 $(VENV)/python -m pytest -q tests/python/compiler/test_scale.py tests/python/api/test_stress.py
	PLAIT_MATH_STEP=127 $(BUILD)/tests/plait_tests --gtest_filter='Math.*'

bench-cuda: build
	PYTHONPATH=$(BUILD)/python $(VENV)/python -m bench.speed.cuda $(ARGS)

pack-cuda: build
	$(VENV)/python tools/pack_cuda.py

clean:
	rm -rf build

configure: .venv/installed
	cmake --preset default --log-level=WARNING

build-packages:
	@tools/install_packages.sh $(BUILD_PACKAGES)

test-packages:
	@tools/install_packages.sh $(TEST_PACKAGES)

lint-packages:
	@tools/install_packages.sh $(LINT_PACKAGES)

# Not in .venv, where PyTorch would replace NVRTC, and every clone would install gigabytes again.
torch-packages: .venv/installed
	test -x $(TORCH_VENV)/bin/pip || $(VENV)/python -m venv $(TORCH_VENV)
	$(TORCH_VENV)/bin/python -m pip install --quiet -r tests/pytorch/requirements.txt

.venv/installed: requirements.txt | build-packages
	test -x $(VENV)/pip || $(PYTHON) -m venv .venv
	$(VENV)/python -m pip install --quiet -r $<
	@touch $@

# The tests use one module of it, which needs none of its large dependencies.
.venv/installed-tilelens: .venv/installed
	$(VENV)/python -m pip install --quiet --no-deps tilelens==3.1.1
	@touch $@

.venv/installed-bench: bench/requirements.txt .venv/installed
	$(VENV)/python -m pip install --quiet -r $<
	@touch $@

.venv/installed-rapidocr: .venv/installed
	$(VENV)/python -m pip install --quiet rapidocr==3.10.0 pillow==13.0.0
	@touch $@

# Their large dependencies are there already, and resolving them again would replace NVRTC.
.venv/installed-clients: bench/checks/clients/requirements.txt .venv/installed-bench .venv/installed-rapidocr
	$(VENV)/python -m pip install --quiet scikit-image==0.26.0 scikit-learn==1.9.1
	rm -rf .venv/clients
	$(VENV)/python -m pip install --quiet --no-deps --target .venv/clients -r $<
	$(VENV)/python -m pip install --quiet --no-deps silero-vad==6.3 piper-tts==1.8.0 pathvalidate==3.3.1
	@touch $@

.venv/installed-genai: .venv/installed-bench
	$(VENV)/python -m pip install --quiet onnxruntime-genai==0.18.0
	@touch $@

# pip builds it, for this machine's vector instructions.
.venv/installed-llama: .venv/installed-bench
	CMAKE_ARGS=-DLLAVA_BUILD=OFF $(VENV)/python -m pip install --quiet llama-cpp-python==0.3.38 gguf==0.19.0
	@touch $@

.venv/installed-classical: .venv/installed
	$(VENV)/python -m pip install --quiet scikit-learn==1.9.1 skl2onnx==1.20.0 lightgbm==4.7.0 \
	  xgboost-cpu==3.2.0 onnxmltools==1.16.0
	@touch $@

.venv/installed-ray: .venv/installed-bench
	$(VENV)/python -m pip install --quiet "ray[data]==2.60.0"
	@touch $@

.venv/installed-wheel: .venv/installed
	$(VENV)/python -m pip install --quiet auditwheel==6.8.2 patchelf==0.19.3.0 $(WHEEL_BUILDER)
	@touch $@

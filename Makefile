# Each target creates the environment, installs what it needs and builds. See README.md.
PYTHON ?= python3
VENV := .venv
BIN := $(CURDIR)/$(VENV)/bin
PYTEST := $(BIN)/python -m pytest -q
# Test processes share the cores, so idle OpenMP threads must not spin.
PARALLEL_PYTEST := OMP_WAIT_POLICY=passive OPENBLAS_NUM_THREADS=1 $(PYTEST) -n auto --maxprocesses 8
ISA := $(BIN)/python -c 'from cupyops.cpu.simd import isa; print
FAMILY_TESTS := $(patsubst %/reference.py,%,$(wildcard tests/*/reference.py))
# The tests whose outcome depends on how the CPU kernels were compiled.
KERNEL_TESTS := -m "not cuda" --ignore-glob '*/test_cuda_*' \
    $(FAMILY_TESTS) \
    $(patsubst %,tests/cpu/test_%.py,tiles idle_lanes boundary) tests/autograd/test_large_arrays.py \
    tests/cpu/test_threads.py::test_thread_count_changes_no_bit \
    $(patsubst %,tests/operators/test_%.py,values properties real_data long_sums layouts)
# A checkout runs where it was built, so it needs only this processor's instruction set.
export CUPYOPS_BUILD_ISAS ?= native
SOURCES = $(shell find cupyops tests $(foreach suffix,$(1),-name '*.$(suffix)' -o) -false)
# 12 or 13 if there is an NVIDIA driver, and otherwise empty.
CUDA := $(shell nvidia-smi 2>/dev/null | awk -F 'CUDA (UMD )?Version: ' 'NF > 1 {print ($$2 + 0 < 13 ? 12 : 13)}')
GPU_STAGES := test-gpu-suite test-gpu-large test-gpu-sanitize

.PHONY: demo examples build test test-cuda test-peers test-sanitize test-large test-gpu test-package \
        $(GPU_STAGES) bench bench-gpu bench-gpu-counts lint format clean

demo: build $(VENV)/with-demo $(if $(CUDA),$(VENV)/with-cupy)
	$(BIN)/python examples/demo.py

examples: build $(VENV)/with-examples $(if $(CUDA),$(VENV)/with-cupy)

build: $(VENV)/with-build
	@$(BIN)/python setup.py --quiet build_ext --inplace
	@$(BIN)/python -m compileall -q cupyops

test test-cuda: export CUPYOPS_BUILD_ISAS = all

test: build $(VENV)/with-test $(VENV)/with-cupy
	$(PARALLEL_PYTEST) tests --ignore tests/peers --ignore tests/large --ignore tests/gpu
	set -e; for name in $$($(ISA)(*set(isa.available()) - {isa.active()})'); do \
	    echo "Instruction set: $$name"; \
	    CUPYOPS_CPU_ISA=$$name $(PARALLEL_PYTEST) $(KERNEL_TESTS); \
	done

test-cuda: build $(VENV)/with-test $(VENV)/with-cupy
	$(PARALLEL_PYTEST) tests/autograd tests/operators $(FAMILY_TESTS) tests/cuda -m "not cpu"

test-peers: build $(VENV)/with-test $(VENV)/with-peers $(VENV)/with-cupy
	$(PARALLEL_PYTEST) tests/peers

test-large: build $(VENV)/with-test
	$(PYTEST) tests/large -m "not cuda"

# Builds a copy, for the instruction set in use. Python itself is not instrumented, so the runtime
# is preloaded, with the C++ library whose exceptions it must intercept. The tests of idle lanes
# repeat the others' calls.
test-sanitize: build $(VENV)/with-test
	mkdir -p build/sanitized
	tar -c --exclude '*.so' cupyops build/cython tests tools setup.py pyproject.toml README.md LICENSE \
	    | tar -x -C build/sanitized
	set -e; export CUPYOPS_BUILD_ISAS=$$($(ISA)(isa.active())'); cd build/sanitized; \
	CUPYOPS_BUILD_SANITIZED=1 $(BIN)/python setup.py --quiet build_ext --inplace; \
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
	$(PARALLEL_PYTEST) --capture sys $(filter-out %/test_idle_lanes.py,$(KERNEL_TESTS)) \
	    $(patsubst %,tests/operators/test_%.py,extreme_values sizes)

# Installs the wheel built from the sdist into an empty environment outside the checkout. Every
# instruction set has the same sources, so one will do, and the other targets test optimised code.
test-package: $(VENV)/with-package
	set -e; folder=$$(mktemp -d); trap 'rm -rf $$folder' EXIT; $(PYTHON) -m venv $$folder; \
	export CUPYOPS_BUILD_ISAS=baseline CUPYOPS_BUILD_UNOPTIMIZED=1; \
	$(BIN)/python -m build --quiet --outdir $$folder; \
	$$folder/bin/pip install --quiet $$folder/*.whl; cd $$folder; bin/python -m cupyops; \
	for file in $$(cd $(CURDIR); find cupyops -name '*.cu*' -o -name '*.pyi' -o -name py.typed); do \
	    ls lib/*/site-packages/$$file >/dev/null; \
	done

bench: build $(VENV)/with-bench $(VENV)/with-openvino
	$(BIN)/python -m benchmarks $(ARGS)

# The GPU targets use PYTHON's own environment, and install nothing, if that has what they need:
# CuPy, pytest, and Cython and setuptools for the build.
GPU_READY = $(shell $(PYTHON) -c 'import cupy, Cython, pytest, setuptools' 2>/dev/null && echo yes)
define on_gpu
$(if $(GPU_READY)$(CUDA),,$(error $@ needs an NVIDIA GPU, and this machine has none))
$(if $(GPU_READY),$(PYTHON) setup.py --quiet build_ext --inplace,$(MAKE) build $(VENV)/with-cupy $(1))
$(if $(GPU_READY),$(PYTHON),$(BIN)/python) -m $(2) $(ARGS)
endef

test-gpu:
	$(call on_gpu,$(VENV)/with-test,tests.gpu)

$(GPU_STAGES): test-gpu-%:
	$(call on_gpu,$(VENV)/with-test,tests.gpu --stage $*)

bench-gpu:
	$(call on_gpu,$(VENV)/with-bench,benchmarks --gpu)

bench-gpu-counts: build $(VENV)/with-test $(VENV)/with-cupy
	$(BIN)/python -m benchmarks.counts $(ARGS)

# clang-tidy is here to show that Clang accepts the vector loops, since the tests use GCC.
# import-linter cannot read Cython, so grep holds a folder to the packages that it may import.
imports_only = ! grep -rnIP '^\s*(from|c?import) cupyops(?!\.($(2))\b)' cupyops/$(1)

lint: $(VENV)/with-lint $(VENV)/with-build $(VENV)/with-peers
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/mypy tests/peers/typed_calls.py
	$(BIN)/lint-imports --no-cache
	$(call imports_only,cpu,cpu|core)
	for family in arrays $(notdir $(FAMILY_TESTS)); do \
	    $(call imports_only,cpu/$$family,cpu.'$$family'|cpu.runtime|cpu.simd|core) -s || exit 1; \
	done
	$(call imports_only,cpu/runtime,cpu.runtime|cpu.simd|core)
	$(call imports_only,cpu/simd,cpu.simd|core)
	PATH="$(BIN):$$PATH" cython-lint $(call SOURCES,pyx pxd)
	$(BIN)/clang-format --dry-run --Werror $(call SOURCES,cpp hpp h cu cuh)
	$(BIN)/clang-tidy --quiet --checks='-*,bugprone-use-after-move' cupyops/cpu/simd/module.cpp -- \
	    -std=c++17 -Icupyops/cpu -DINSTRUCTION_SET=baseline \
	    -I$$($(BIN)/python -c 'import sysconfig; print(sysconfig.get_path("include"))')

format: $(VENV)/with-lint
	$(BIN)/ruff format
	$(BIN)/clang-format -i $(call SOURCES,cpp hpp h cu cuh)

clean:
	rm -rf build dist *.egg-info
	find cupyops -name '*.so' -delete

$(VENV)/created:
	@echo "Creating $(VENV)"
	@$(PYTHON) -m venv $(VENV)
	@$(BIN)/pip install --quiet 'pip>=25.1'
	@$(BIN)/python -c 'import site; open(site.getsitepackages()[0] + "/cupyops.pth", "w").write("$(CURDIR)")'
	@touch $@

# Compiling every module of these to bytecode would take longer than installing them.
$(VENV)/with-demo: PIP_FLAGS = --no-compile

$(VENV)/with-%: pyproject.toml $(VENV)/created
	@echo "Installing the $* dependencies"
	@$(BIN)/pip install --quiet $(PIP_FLAGS) --group $*
	@touch $@

$(VENV)/with-cupy: pyproject.toml $(VENV)/created
	$(BIN)/pip install --quiet $(if $(CUDA),'cupy-cuda$(CUDA)x[ctk]>=14',--group nvrtc)
	touch $@

# Its dependencies include a package that reports usage over the network.
$(VENV)/with-openvino: $(VENV)/created
	$(BIN)/pip install --quiet --no-deps openvino
	touch $@

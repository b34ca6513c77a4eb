# Shortcuts for everyday jobs. The build itself is CMake's.
#
#   make               build into build/
#   make deps          install what is missing, on Debian 12
#   make deb, wheel    write the Debian packages, or the Python wheel, to build/packages/
#   make demo          set up, build, then compile, run and compare a small trained model
#   make test          lint, then test with GCC, Clang and the sanitizers
#   make test-cuda     only its sample of the suites for CUDA, which needs no GPU
#   make test-full     the same with sampled suites run whole, a little fuzzing, and check-models
#   make lint, format  check, or fix, the style
#   make fuzz          fuzz the model, .npy and .npz readers for FUZZ_SECONDS each; or fuzz-model, and so on
#   make scale         measure how time and memory grow with nodes and weights; also takes ARGS
#   make bench         race against ONNX Runtime and OpenVINO; ARGS=--help lists the options
#   make bench-quantized  measure quantized models against their targets; also takes ARGS
#   make bench-serving measure the batcher and portable artifacts against their targets
#   make cost          measure compiling, loading and memory on real models; also takes ARGS
#   make check-models  compare real models with ONNX Runtime; also takes ARGS
#   make bundle        pack the command, its libraries and the checks for a GPU host into build/nnc-bundle.tar.xz

BUILD ?= build
PYTHON ?= python3
JOBS ?= $(shell nproc)
FUZZ_SECONDS ?= 600

PACKAGES := build-essential cmake ninja-build pkg-config llvm-19-dev lld-19 libprotobuf-c-dev \
	protobuf-c-compiler libxxhash-dev libjansson-dev libzip-dev python3-dev python3-venv libcunit1-dev \
	clang-19 clang-format-19 clang-tidy-19 libclang-rt-19-dev patchelf dpkg-dev file \
	qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross chromium fonts-dejavu-core mandoc zsh fish
APT = $(if $(filter 0,$(shell id -u)),,sudo) env DEBIAN_FRONTEND=noninteractive apt-get

C_FOLDERS := support ir frontend transforms codegen runtime cli python tests examples bench
C_FILES = $(filter-out tests/released/%,$(shell find $(C_FOLDERS) -name '*.[ch]' -o -name '*.cu' -o -name '*.cuh'))

# ONNX Runtime reports usage to its makers unless told not to.
export ORT_DISABLE_TELEMETRY := 1

.PHONY: build deps packages deb wheel bench-serving demo test test-full test-gcc test-cuda test-clang test-sanitized gcc-build \
	lint format fuzz fuzz-build scale bench bench-quantized cost check-models bundle clean
.NOTPARALLEL:

# $(call cmake,FOLDER,OPTIONS). A folder that was configured earlier keeps its generator.
define cmake
	CMAKE_GENERATOR=Ninja cmake -B $(1) --log-level=WARNING $(2)
	cmake --build $(1) -j $(JOBS)
endef

build:
	$(call cmake,$(BUILD))

clean:
	rm -rf $(BUILD) $(BUILD)-gcc $(BUILD)-clang $(BUILD)-sanitized $(BUILD)-fuzz

# ---- Setting up ----

deps: packages .venv/ready

packages:
	@command -v dpkg-query >/dev/null || { echo "Install this system's equivalents of: $(PACKAGES)"; exit 1; }
	@missing=$$(for package in $(PACKAGES); do \
		dpkg-query -W -f '$${Status}' $$package 2>/dev/null | grep -q 'ok installed' || echo $$package; \
	done); \
	if [ -n "$$missing" ]; then $(APT) update && $(APT) install -y --no-install-recommends $$missing; fi

.venv/ready: requirements-test.txt
.venv-bench/ready: requirements-bench.txt
.venv/ready .venv-bench/ready:
	test -x $(@D)/bin/pip || $(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet -r $<
	touch $@

demo: deps build
	$(BUILD)/nnc compile examples/digits.onnx -o $(BUILD)/digits.so
	$(BUILD)/nnc run $(BUILD)/digits.so --input examples/digit_images.npy
	$(BUILD)/examples/classify $(BUILD)/digits.so
	$(BUILD)/nnc compare examples/digits.onnx

# ---- Packages ----

deb: build
	cpack --config $(BUILD)/CPackConfig.cmake

wheel: .venv/ready
	.venv/bin/pip wheel --no-deps --wheel-dir $(BUILD)/packages .

# ---- Tests ----

CTEST = ctest --output-on-failure --no-tests=error -j $(JOBS) --test-dir
PYTEST = .venv/bin/python -m pytest tests -q -ra -n $(JOBS) --dist worksteal

# $(call pytest_cuda,N) runs one in N of the end-to-end tests again, under the stand-in for the CUDA driver.
# The random ones keep their usual counts, since thousands would take days there.
pytest_cuda = NNC_TEST_TARGET=cuda NNC_TEST_ONE_IN=$(1) NNC_TEST_FULL= NNC_TEST_SAMPLING=1 \
	$(PYTEST) -m 'not cuda'

# These two test generated code at length, and that is the same whichever compiler built nnc.
WITHOUT_SLOWEST = $(if $(NNC_TEST_FULL),,-E 'codegen_(products|quantized)')

test: lint test-gcc test-cuda test-clang test-sanitized

test-full: export NNC_TEST_FULL := 1
test-full: FUZZ_SECONDS := 30
test-full: test fuzz check-models

gcc-build:
	$(call cmake,$(BUILD)-gcc,-DCMAKE_C_COMPILER=gcc -DCMAKE_BUILD_TYPE=Release -DNNC_WERROR=ON)

test-gcc: gcc-build .venv/ready
	$(CTEST) $(BUILD)-gcc
	NNC_BUILD=$(abspath $(BUILD)-gcc) NNC_TEST_SAMPLING=3 $(PYTEST)

test-cuda: gcc-build .venv/ready
	NNC_BUILD=$(abspath $(BUILD)-gcc) $(call pytest_cuda,$(if $(NNC_TEST_FULL),1,12))

test-clang:
	$(call cmake,$(BUILD)-clang,-DCMAKE_C_COMPILER=clang-19 -DNNC_WERROR=ON)
	$(CTEST) $(BUILD)-clang $(WITHOUT_SLOWEST)

# A finding must not pass for one of the command's own exit statuses. Python is not sanitized, so the runtime
# is preloaded, with the C++ library whose exceptions it intercepts. Python and the tools that inherit this
# all leak, so under pytest only nnc, through the options file named after it, is checked for leaks.
SANITIZED = $(abspath $(BUILD)-sanitized)
SANITIZERS := address,undefined
WITH_SANITIZERS = ASAN_OPTIONS=$$ASAN_OPTIONS:detect_leaks=0:include_if_exists=$(SANITIZED)/%b.asan \
	LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" NNC_BUILD=$(SANITIZED)
test-sanitized: export ASAN_OPTIONS := exitcode=99:allocator_may_return_null=1
test-sanitized: export UBSAN_OPTIONS := exitcode=99:print_stacktrace=1
test-sanitized: export NNC_TEST_SAMPLING := 7
test-sanitized: .venv/ready
	$(call cmake,$(SANITIZED),-DCMAKE_C_COMPILER=gcc -DNNC_SANITIZE=$(SANITIZERS))
	$(CTEST) $(SANITIZED) $(WITHOUT_SLOWEST)
	echo detect_leaks=1 >$(SANITIZED)/nnc.asan
	$(WITH_SANITIZERS) NNC_TEST_ONE_IN=$(if $(NNC_TEST_FULL),1,5) $(PYTEST)
	$(WITH_SANITIZERS) $(call pytest_cuda,$(if $(NNC_TEST_FULL),12,100))

# ---- Fuzzing ----

# Corpora grow from run to run in FUZZ_DATA. A finding is saved there, and is replayed by naming it to the target.
FUZZ_DATA = $(BUILD)-fuzz/data
fuzz: fuzz-npy fuzz-npz fuzz-model

fuzz-build: .venv/ready
	CMAKE_GENERATOR=Ninja cmake -B $(BUILD)-fuzz --log-level=WARNING -DCMAKE_C_COMPILER=clang-19 \
		-DNNC_SANITIZE=$(SANITIZERS) -DNNC_FUZZ=ON
	cmake --build $(BUILD)-fuzz -j $(JOBS) --target fuzz_npy fuzz_npz fuzz_model
	.venv/bin/python tests/fuzz/seeds.py $(FUZZ_DATA)

fuzz-%: export ASAN_OPTIONS := detect_stack_use_after_return=0:quarantine_size_mb=16
fuzz-%: export UBSAN_OPTIONS := print_stacktrace=1
fuzz-%: fuzz-build
	cd $(FUZZ_DATA) && ../fuzz_$* $* -artifact_prefix=$*- -verbosity=0 \
		-max_total_time=$(FUZZ_SECONDS) -max_len=8192 -timeout=10 -rss_limit_mb=2048 -print_final_stats=1

# ---- Style ----

# clang-tidy needs the build's flags and generated headers.
lint: gcc-build .venv/ready
	@clang-format-19 --dry-run --Werror $(C_FILES)
	.venv/bin/ruff format --check
	.venv/bin/ruff check
	.venv/bin/mypy
	@echo $(filter %.c,$(C_FILES)) | xargs -n 4 -P $(JOBS) \
		clang-tidy-19 --quiet -p $(BUILD)-gcc --extra-arg=-fno-caret-diagnostics

format: .venv/ready
	@clang-format-19 -i $(C_FILES)
	.venv/bin/ruff check --fix-only
	.venv/bin/ruff format

# ---- Real models ----

scale: build .venv/ready
	NNC_BUILD=$(BUILD) .venv/bin/python -m bench.scale $(ARGS)

bench: build .venv-bench/ready
	NNC_BUILD=$(BUILD) .venv-bench/bin/python -m bench.race $(ARGS)

bench-quantized: build .venv-bench/ready
	NNC_BUILD=$(BUILD) .venv-bench/bin/python -m bench.quantized $(ARGS)

bench-serving: build .venv-bench/ready
	NNC_BUILD=$(BUILD) .venv-bench/bin/python -m bench.batching
	NNC_BUILD=$(BUILD) .venv-bench/bin/python -m bench.portable $(ARGS)

cost: build .venv-bench/ready
	NNC_BUILD=$(BUILD) .venv-bench/bin/python -m bench.cost $(ARGS)

check-models: build .venv-bench/ready
	NNC_BUILD=$(BUILD) .venv-bench/bin/python -m bench.check $(ARGS)

# ---- GPU hosts ----

bundle: build .venv/ready
	NNC_BUILD=$(BUILD) .venv/bin/python -m bench.gpu.bundle

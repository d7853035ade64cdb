# Set-up and everyday commands for Debian 12 and Ubuntu 24.04. Under them is a plain CMake project.

BUILD_PACKAGES = g++ cmake ninja-build pkg-config clang-19 llvm-19-dev libclang-19-dev libclang-cpp19-dev \
	libboost-dev libyaml-cpp-dev libfmt-dev libcli11-dev libopenblas-dev libzip-dev \
	libhdf5-dev nlohmann-json3-dev libpng-dev libjpeg-dev libsndfile1-dev libcairo2-dev fonts-dejavu-core
TEST_PACKAGES = git catch2 clang-format-19 clang-tidy-19 libopenmpi-dev openmpi-bin locales python3-dev python3-venv

JOBS ?= $(shell nproc)
DEVICE ?= cpu
VENV = .venv/bin
PYTHON = PYTHONPATH=$(CURDIR)/build/python $(VENV)/python
CPP_FILES = $(shell find include expr jit runtime plugins samples python bench tests \
	-name '*.[ch]' -o -name '*.[ch]pp' -o -name '*.cu')
# Most sources reach clang-tidy as parts of a unity file, which .clang-tidy's header filter lets through.
TIDY_FILES = ^(?!.*nanobind).*\.c(pp|xx)?$$

define install_missing
@missing=$$(for package in $(1); do \
	dpkg-query -W -f='$${db:Status-Status}' $$package 2>/dev/null | grep -qx installed || echo $$package; done); \
if [ -n "$$missing" ]; then \
	echo "Installing" $$missing; \
	sudo=$$([ $$(id -u) = 0 ] || echo sudo); \
	$$sudo apt-get update -qq && \
	$$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $$missing >/dev/null; \
fi
endef

.PHONY: fuzz build run test lint format bench build-tests
.NOTPARALLEL:

build:
	$(call install_missing,$(BUILD_PACKAGES))
	cmake --preset default --log-level=NOTICE
	cmake --build --preset default -j $(JOBS)

run: build
	build/bin/kiln run samples/digits.yaml --out build

.venv/ready: pyproject.toml
	$(call install_missing,$(BUILD_PACKAGES) $(TEST_PACKAGES))
	/usr/bin/python3 -m venv .venv
	$(VENV)/pip install -q 'pip>=25.1'
	$(VENV)/pip install -q --group test --group lint
	touch $@

build-tests: .venv/ready
	$(call install_missing,$(BUILD_PACKAGES) $(TEST_PACKAGES))
	cmake --preset test -DPython_EXECUTABLE=$(CURDIR)/$(VENV)/python
	cmake --build --preset test -j $(JOBS)

lint: build-tests
	@clang-format-19 --dry-run --Werror $(CPP_FILES)
	$(VENV)/ruff format --check
	$(VENV)/ruff check
	$(VENV)/mypy
	run-clang-tidy-19 -p build -quiet -j $(JOBS) '$(TIDY_FILES)' >build/tidy.log 2>&1 || \
		{ grep -A 3 'error:' build/tidy.log; false; }

test: lint
	ctest --preset test -j $(JOBS)
	$(PYTHON) -m pytest -q -n $(JOBS)

format: .venv/ready
	@clang-format-19 -i $(CPP_FILES)
	$(VENV)/ruff format

.PHONY: reference
reference: build-tests
	$(PYTHON) scripts/write_reference.py docs/reference

bench: build-tests
	$(call install_missing,dataset-fashion-mnist)
	$(VENV)/pip install -q --group bench
	PATH=$(CURDIR)/build/bin:$$PATH $(PYTHON) bench/run.py $(DEVICE) $(ROWS) $(if $(WRITE),--write)
	$(if $(WRITE),$(PYTHON) bench/chart.py)

FUZZ_SECONDS ?= 600
PARSERS ?= formula npy csv pipeline manifest record
fuzz:
	$(call install_missing,$(BUILD_PACKAGES) libclang-rt-19-dev)
	cmake --preset fuzz --log-level=NOTICE
	cmake --build --preset fuzz -j $(JOBS)
	for parser in $(PARSERS); do tests/fuzz/run $$parser -max_total_time=$(FUZZ_SECONDS) || exit; done

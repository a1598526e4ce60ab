# `make help` lists the targets and the variables.

BUILD ?= build
CFLAGS ?= -O2 -g
NVCC ?= $(firstword $(shell command -v nvcc) $(wildcard /usr/local/cuda/bin/nvcc))
CUDA ?= $(if $(NVCC),1,0)
CUDA_HOME ?= $(if $(NVCC),$(abspath $(dir $(realpath $(shell command -v $(NVCC))))..))
CUDA_ARCH ?= $(filter $(shell $(NVCC) --list-gpu-arch | cut -d_ -f2),75 80 86 89 90 100 120)
CORES := $(shell nproc)
OBJCOPY ?= objcopy
PYTHON ?= python3
PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
VERSION := $(shell sed -n 's/^.define GEM_VERSION "\(.*\)"/\1/p' include/gemsxr.h)
SOVERSION := 0
TARBALL := $(BUILD)/gemsxr-$(VERSION).tar.gz

# No library is looked for here: `make deps test` installs them after this file has been read.
WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes $(if $(WERROR),-Werror)
SANITIZERS := $(if $(SANITIZE),-fsanitize=address -fsanitize=undefined -fno-sanitize-recover=all)
NVTX_HEADER := $(firstword $(wildcard $(CUDA_HOME)/include/nvtx3/nvToolsExt.h /usr/include/nvtx3/nvToolsExt.h))
ALL_CPPFLAGS := -I. -Iinclude -D_GNU_SOURCE $(CPPFLAGS) \
    $(if $(NVTX_HEADER),-DGEM_HAVE_NVTX $(if $(filter /usr/include/%,$(NVTX_HEADER)),,-isystem $(CUDA_HOME)/include))
# One set of objects serves the program and the shared libraries, and inlines as if it did not.
PIC := -fPIC -fno-semantic-interposition
# Without contraction, the generator's arithmetic is the same on every processor.
ALL_CFLAGS := -std=c11 -fopenmp -ffp-contract=off $(PIC) $(SANITIZERS) $(CFLAGS)
LIBRARY_LIBS := -linih -lcsv -lxxhash -ldl -lm
GSL_LIBS := -lgsl -lgslcblas
GENERATOR_LIBS := $(GSL_LIBS) $(LIBRARY_LIBS)
# These ask pkg-config only when a recipe runs.
HDF5_FLAGS = $(patsubst -I%,-isystem %,$(shell pkg-config --silence-errors --cflags hdf5))
TOOL_LIBS = $(GSL_LIBS) -ljansson -lzmq -lmicrohttpd -lsqlite3 -lz $(shell pkg-config --libs hdf5) -lhdf5_hl
MPI ?= $(shell pkg-config --exists ompi-c && echo 1)
MPI_FLAGS = $(patsubst -I%,-isystem %,$(shell pkg-config --cflags ompi-c))
MPI_LIBS = $(shell pkg-config --libs ompi-c)

FLAGS_kernels/cpu/avx2.c := -mavx2 -mbmi -mbmi2 -mpopcnt
FLAGS_kernels/cpu/avx512.c := $(FLAGS_kernels/cpu/avx2.c) -mavx512f -mavx512bw -mavx512vbmi
FLAGS_kernels/cuda/nested.cu := -rdc=true
FLAGS_kernels/cuda/absent.c := -DGEM_NO_CUDA_REASON='"$(if $(NVCC),it was made with CUDA=0,nvcc was not found)"'

LIBRARY_SOURCES := $(wildcard base/*.c core/*.c kernels/*.c kernels/baselines/*.c api/*.c) kernels/cpu/cpu.c kernels/cpu/list.c
ifeq ($(shell uname -m),x86_64)
LIBRARY_SOURCES += kernels/cpu/avx2.c kernels/cpu/avx512.c
endif
ifeq ($(CUDA),1)
LIBRARY_SOURCES += $(wildcard kernels/*/*.cu)
ARCHITECTURES := $(patsubst sm_%,%,$(CUDA_ARCH))
# Machine code for each architecture, and PTX of the last for the cards that come after it.
NVCC_FLAGS := -std=c++17 -O3 -lineinfo --threads 0 -Xcompiler -Wall,-fno-gnu-unique \
    $(addprefix -Xcompiler ,$(PIC)) \
    $(if $(WERROR),-Werror all-warnings) \
    $(foreach a,$(ARCHITECTURES),-gencode arch=compute_$a,code=sm_$a) \
    $(foreach a,$(lastword $(ARCHITECTURES)),-gencode arch=compute_$a,code=compute_$a)
# The static runtime loads the driver only when asked, so the program starts on any host.
LIBRARY_LIBS := -L$(CUDA_HOME)/lib64 -lcudart_static -lstdc++ -lrt $(LIBRARY_LIBS)
DEVICE_RUNTIME := -L$(CUDA_HOME)/lib64 -lcudadevrt
else
LIBRARY_SOURCES += kernels/cuda/absent.c
endif
TOOL_SOURCES := $(wildcard detector/*.c plasma/*.c gen/*.c io/*.c live/*.c bench/*.c plan/*.c plots/*.c)
# What the generator's library is made from. None of it needs the libraries that only the program has.
GENERATOR_SOURCES := $(filter-out gen/score.c,$(wildcard gen/*.c)) io/layout.c io/npy.c io/npy_reader.c plasma/emissivity.c plasma/sight.c
CLI_SOURCES := $(wildcard cli/*.c)
REPORTER_SOURCES := $(wildcard paper/reporter/*.c)
FUZZ_SOURCES := $(wildcard tests/fuzz/*.c)
TEST_SOURCES := $(filter-out tests/plugins/% tests/fuzz/%,$(wildcard tests/*.c tests/*/*.c))
MPI_SOURCES := $(wildcard mpi/*.c cli/mpi/*.c tests/mpi/ranks/*.c)
$(foreach source,$(MPI_SOURCES),$(eval FLAGS_$(source) = $$(MPI_FLAGS)))

objects = $(patsubst %,$(BUILD)/obj/%.o,$1)
LIBRARY_OBJECTS := $(call objects,$(LIBRARY_SOURCES)) $(BUILD)/made/profiles.o $(BUILD)/made/octave.o \
    $(if $(filter 1,$(CUDA)),$(BUILD)/made/nested-link.o)
TOOL_OBJECTS := $(call objects,$(TOOL_SOURCES)) $(BUILD)/made/plots.o $(BUILD)/made/sweeps.o $(BUILD)/made/page.o \
    $(BUILD)/made/build.o
CLI_OBJECTS := $(call objects,$(CLI_SOURCES))
REPORTER_OBJECTS := $(call objects,$(REPORTER_SOURCES))
TEST_OBJECTS := $(call objects,$(TEST_SOURCES))
MPI_OBJECTS := $(call objects,$(MPI_SOURCES))
LIBRARIES := $(foreach l,gemsxr gemsxr-gen,$(BUILD)/lib$l.a $(addprefix $(BUILD)/lib$l.so,.$(VERSION) .$(SOVERSION)) $(BUILD)/lib$l.so)
CLIENTS := $(BUILD)/released-client $(BUILD)/rebuilt-client
TEST_PLUGINS := $(BUILD)/plugin-c.so $(BUILD)/plugin-faulty.so $(if $(filter 1,$(CUDA)),$(BUILD)/plugin-cuda.so) \
    $(if $(NVTX_HEADER),$(BUILD)/nvtx-recorder.so)

ifeq ($(MAKELEVEL)$(filter -j% clean,$(MAKEFLAGS) $(MAKECMDGOALS)),0)
MAKEFLAGS += -j$(CORES)
endif
.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all help deps deps-lint deps-octave deps-browser deps-python test test-python test-gpu test-slow tests demo demo-live lint format clean FORCE
.PHONY: paper paper-measure paper-report nsys ncu roofline gate-trial python-overhead bundle install uninstall dist test-install mpi mpi-tests

all: $(BUILD)/gemsxr $(LIBRARIES) $(BUILD)/gemsxr.1 $(BUILD)/paper-report mpi ## build the programs and the libraries (the default)

help: ## this list
	@sed -n 's/^\([a-z%-]*\):.*## \(.*\)/\1\t\2/p' Makefile | sed 's/%/NAME/' | expand -t 15
	@echo
	@echo 'CUDA=0        build without CUDA        CUDA_ARCH=86  build for these GPUs only'
	@echo 'SANITIZE=1    with ASan and UBSan       WERROR=1      warnings are errors'
	@echo 'BUILD=DIR     build there               NVCC=PATH     use that CUDA Toolkit'
	@echo 'PREFIX=DIR    install there             DESTDIR=DIR   stage the installation there'
	@echo 'MPI=0         build without gemsxr-mpi'

deps: ## install the packages that are missing, or list them
	@packaging/deps.sh build

deps-lint: | $(filter deps,$(MAKECMDGOALS)) ## the same, for `make lint`
	@packaging/deps.sh lint

deps-octave: | $(filter deps deps-lint,$(MAKECMDGOALS)) ## the same, for the back end `octave`
	@packaging/deps.sh octave

deps-browser: | $(filter deps deps-lint deps-octave,$(MAKECMDGOALS)) ## the same, for the tests that open pages
	@packaging/deps.sh browser

deps-python: | $(filter deps deps-lint deps-octave deps-browser,$(MAKECMDGOALS)) ## the same, for the Python package
	@PYTHON='$(PYTHON)' packaging/deps.sh python

tests: all $(BUILD)/gemsxr-tests $(BUILD)/library-example $(BUILD)/streaming-example $(CLIENTS) $(TEST_PLUGINS) mpi-tests ## build the tests

# Whether there is MPI shows only after `deps`, so a second make builds what needs it.
mpi: private MADE := $(BUILD)/gemsxr-mpi $(BUILD)/gemsxr-mpi.1
mpi: $(BUILD)/gemsxr
mpi-tests: private MADE := $(BUILD)/gemsxr-mpi-tests
mpi-tests: mpi $(BUILD)/gemsxr-tests
mpi mpi-tests:
	+@$(if $(filter 1,$(MPI)),$(MAKE) -s,rm -f) $(MADE)

test: tests ## run the tests; those that need a GPU are skipped without one
	$(BUILD)/gemsxr-tests

test-gpu: tests ## run the GPU tests, and fail if there is no GPU
	$(BUILD)/gemsxr-tests --gpu

test-slow: tests ## run the tests with large inputs (minutes; 6 GiB of memory)
	$(BUILD)/gemsxr-tests --slow

# An environment with the package, as pip installs it, and with what its tests and mypy need.
VENV := $(BUILD)/venv
$(VENV)/installed: $(BUILD)/public/link-flags pyproject.toml setup.py $(wildcard python/*.* python/gemsxr/*.*) | deps-python
	$(PYTHON) -m venv $(VENV)
	BUILD='$(BUILD)' $(VENV)/bin/pip install --quiet '.[dev]'
	@touch $@

test-python: $(BUILD)/gemsxr $(VENV)/installed ## install the Python package in build/venv, and run its tests
	GEMSXR=$(abspath $<) $(VENV)/bin/pytest

python-overhead: $(BUILD)/gemsxr $(VENV)/installed $(BUILD)/direct.so ## time the Python package against C on the reference set
	$< gen --force -o $(BUILD)/reference
	$(VENV)/bin/python python/overhead/measure.py $(BUILD)/direct.so $(BUILD)/reference $(ARGS)

test-install: all dist $(VENV)/installed ## install this build, the tarball, a clone and the Python package, and use each without its source
	+@packaging/check.sh $(TARBALL) $(VENV)

FUZZERS ?= $(basename $(notdir $(FUZZ_SOURCES)))
FUZZ_SECONDS ?= 240
.PHONY: fuzz
fuzz: ## fuzz each parser of FUZZERS for FUZZ_SECONDS, under ASan and UBSan
	@packaging/deps.sh fuzz
	$(MAKE) BUILD=$(BUILD)/fuzz CC=clang CUDA=0 SANITIZE=1 CFLAGS='-O1 -g -fsanitize=fuzzer-no-link' \
	    WARNINGS='-Wall -Wno-pass-failed' $(FUZZERS:%=$(BUILD)/fuzz/fuzz-%)
	@tests/fuzz/run.sh $(BUILD)/fuzz $(FUZZ_SECONDS) $(FUZZERS)

# A measurement waits for all else that was asked for, and for the measurements before it, so that
# nothing runs beside it.
MEASUREMENTS := $(filter demo demo-live paper paper-measure nsys ncu roofline gate-trial python-overhead sweep-%,$(MAKECMDGOALS))
$(foreach goal,$(MEASUREMENTS),$(eval $(goal): | $(filter deps% test% lint,$(MAKECMDGOALS)) $(EARLIER))$(eval EARLIER += $(goal)))

demo: all ## generate, benchmark and plot the reference set
	@bench/demo.sh $(BUILD)/gemsxr $(BUILD)/demo

WEB ?= *
demo-live: $(BUILD)/gemsxr ## replay a pulse with an alarm, over and over, to the control room's page; WEB is its address
	@live/demo.sh $< $(BUILD)/demo-live '$(WEB)'

PAPER ?= $(BUILD)/paper$(if $(QUICK),-quick)
paper: all ## reproduce the study: measure, then report; QUICK=1 on a small input
	@paper/measure.sh $(BUILD)/gemsxr $(PAPER) $(if $(QUICK),quick)
	@paper/report.sh $(BUILD) $(PAPER)

paper-measure: all ## only measure, into the folder PAPER
	@paper/measure.sh $(BUILD)/gemsxr $(PAPER) $(if $(QUICK),quick)

paper-report: all | $(filter paper-measure,$(MAKECMDGOALS)) ## only report, from the result files in PAPER
	@paper/report.sh $(BUILD) $(PAPER)

sweep-%: bench/sweeps/%.ini all ## measure and plot bench/sweeps/NAME.ini; ARGS go to `gemsxr bench`
	@mkdir -p $(BUILD)/sweeps
	$(BUILD)/gemsxr bench --sweep $< -o $(BUILD)/sweeps/$*.json $(ARGS)
	$(BUILD)/gemsxr plot $(BUILD)/sweeps/$*.json -o $(BUILD)/sweeps/$*.svg

BACKEND ?= cuda
nsys: all ## capture one sample of BACKEND with Nsight Systems; ARGS go to `gemsxr bench`
	@bench/nsight.sh nsys $(BUILD)/gemsxr $(BACKEND) $(BUILD)/nsight $(ARGS)

ncu: all ## the same with Nsight Compute
	@bench/nsight.sh ncu $(BUILD)/gemsxr $(BACKEND) $(BUILD)/nsight $(ARGS)

BACKENDS ?= cuda,cuda-cub,cuda-paper
roofline: all ## draw the roofline of BACKENDS from Nsight Compute's counters
	@rm -f $(BUILD)/nsight/*.ncu.csv
	@bench/nsight.sh roofline $(BUILD)/gemsxr $(BACKENDS) $(BUILD)/nsight $(ARGS)
	$(BUILD)/gemsxr plot --kind roofline $(BUILD)/nsight/*.ncu.csv -o $(BUILD)/nsight/roofline.svg

gate-trial: $(BUILD)/gemsxr $(BUILD)/gemsxr-slowed ## count the false alarms and misses of `bench --against` here; ARGS go to it
	@bench/gate-trial.sh $^ $(ARGS)

bundle: all ## pack the program with its libraries, for a host with no packages
	@packaging/bundle.sh $(BUILD) $(BUILD)/bundle

INSTALLER = DESTDIR='$(DESTDIR)' PREFIX='$(PREFIX)' LIBDIR='$(LIBDIR)' BUILD='$(BUILD)' VERSION=$(VERSION) \
    SOVERSION=$(SOVERSION) LIBRARY_LIBS='$(LIBRARY_LIBS)' GENERATOR_LIBS='$(GENERATOR_LIBS)' packaging/install.sh

install: $(BUILD)/gemsxr $(LIBRARIES) $(BUILD)/gemsxr.1 mpi ## install the programs, the libraries and the manual in PREFIX
	@$(INSTALLER) install

uninstall: ## remove them
	@$(INSTALLER) uninstall

dist: ## pack the last commit as a source tarball
	@test -e .git || { echo 'make dist needs a git checkout' >&2; exit 1; }
	@git diff --quiet HEAD || echo 'The tarball leaves out the changes that are not committed.' >&2
	@mkdir -p $(BUILD)
	git archive --prefix=gemsxr-$(VERSION)/ -o $(TARBALL) HEAD

CODE := $(wildcard include/*.h $(foreach d,examples base core kernels kernels/* api detector plasma gen io live mpi bench plan plots cli cli/mpi paper/reporter python python/overhead tests tests/* tests/mpi/ranks,$(addprefix $d/*.,c h cu cuh))) tests/released/client/main.c
TIDIED := $(sort $(filter %.c,$(LIBRARY_SOURCES)) kernels/cuda/absent.c $(TOOL_SOURCES) $(CLI_SOURCES) $(REPORTER_SOURCES) $(TEST_SOURCES) $(FUZZ_SOURCES) examples/plugin.c $(wildcard python/*.c python/*/*.c) \
    $(if $(NVTX_HEADER),$(wildcard tests/plugins/*.c)) $(if $(filter lint,$(MAKECMDGOALS)),$(if $(filter 1,$(MPI)),$(MPI_SOURCES))))

lint: $(addprefix tidy/,$(TIDIED)) $(VENV)/installed | deps-lint ## clang-format, clang-tidy, shellcheck, flake8, mypy, strict warnings
	clang-format --dry-run --Werror $(CODE)
	shellcheck .ci/run bench/*.sh live/*.sh paper/*.sh results/*.sh packaging/*.sh packaging/*.bash tests/*/*.sh
	flake8 --max-line-length 100 setup.py python examples tests
	$(VENV)/bin/mypy --cache-dir $(BUILD)/mypy
	$(MAKE) BUILD=$(BUILD)/lint WERROR=1 CUDA_ARCH=$(firstword $(ARCHITECTURES)) all $(BUILD)/lint/direct.so $(BUILD)/lint/obj/python/cluster_table.c.o

tidy/%: FORCE | deps-lint
	@clang-tidy --quiet $* -- -std=c11 -fopenmp -fno-caret-diagnostics $(ALL_CPPFLAGS) $(HDF5_FLAGS) $(FLAGS_$*)

format: | deps-lint ## lay the code out as `make lint` wants it
	clang-format -i $(CODE)

clean: ## remove the build folder
	rm -rf $(BUILD)

$(BUILD)/made/library.a: $(LIBRARY_OBJECTS)
$(BUILD)/made/tools.a: $(TOOL_OBJECTS)
$(BUILD)/made/generator.a: $(call objects,$(GENERATOR_SOURCES))
$(BUILD)/libgemsxr.a: $(BUILD)/public/gemsxr.o
$(BUILD)/libgemsxr-gen.a: $(BUILD)/public/gemsxr-gen.o
$(BUILD)/%.a:
	@echo 'AR   $@' && rm -f $@
	@$(AR) rcs $@ $^

$(BUILD)/public/gemsxr.symbols: include/gemsxr.h
$(BUILD)/public/gemsxr-gen.symbols: include/gemsxr_gen.h
$(BUILD)/public/%.symbols:
	@mkdir -p $(@D)
	@sed -n '/^typedef/d; s/^\([a-z][^(]*[ *]\)\?\(gem_[a-z0-9_]*\)(.*/\2/p' $^ >$@

# A public library is one object: all that its header's functions reach, with every other name made
# local, so that it clashes with nothing. CUDA's device runtime calls back into it, so it goes inside.
$(BUILD)/public/gemsxr.o: private INSIDE := $(DEVICE_RUNTIME)
$(BUILD)/public/gemsxr-gen.o: $(BUILD)/made/generator.a
$(BUILD)/public/%.o: $(BUILD)/public/%.symbols $(BUILD)/made/library.a
	@$(LD) -r -d --force-group-allocation $$(sed 's/^/--require-defined=/' $<) -o $@ \
	    --start-group $(filter %.a,$^) $(INSIDE) --end-group
	@$(OBJCOPY) --keep-global-symbols=$< $@

# The version script hides what static libraries bring, such as the CUDA runtime.
$(BUILD)/public/%.map: $(BUILD)/public/%.symbols
	@{ echo '{ global:'; sed 's/$$/;/' $<; echo 'local: *; };'; } >$@

$(BUILD)/libgemsxr.so.$(VERSION): private NEEDED := $(LIBRARY_LIBS)
$(BUILD)/libgemsxr-gen.so.$(VERSION): private NEEDED := $(GENERATOR_LIBS)
$(BUILD)/lib%.so.$(VERSION): $(BUILD)/public/%.o $(BUILD)/public/%.map
	@echo 'LINK $@'
	@$(CC) $(ALL_CFLAGS) $(LDFLAGS) -shared -o $@ $< $(NEEDED) \
	    -Wl,-z,defs,-soname,lib$*.so.$(SOVERSION),--version-script,$(word 2,$^)

# What setup.py links the Python package with.
$(BUILD)/public/link-flags: $(BUILD)/libgemsxr-gen.a $(BUILD)/libgemsxr.a
	@echo $^ -fopenmp $(SANITIZERS) $(GSL_LIBS) $(LIBRARY_LIBS) >$@

# The loader looks for the first name, and the linker for the second.
$(BUILD)/lib%.so.$(SOVERSION): $(BUILD)/lib%.so.$(VERSION)
	@ln -sf $(<F) $@
$(BUILD)/lib%.so: $(BUILD)/lib%.so.$(VERSION)
	@ln -sf $(<F) $@

$(BUILD)/%.1: packaging/man.sh $(BUILD)/%
	@$^ >$@

$(BUILD)/gemsxr-slowed: $(call objects,tests/plugins/slowdown.c)
$(BUILD)/gemsxr-slowed: private LDFLAGS += -Wl,--wrap=gem_driver_run
$(BUILD)/gemsxr $(BUILD)/gemsxr-slowed: $(CLI_OBJECTS) $(TOOL_OBJECTS) $(BUILD)/made/library.a
	@echo 'LINK $@'
	@$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(TOOL_LIBS) $(DEVICE_RUNTIME) $(LIBRARY_LIBS)

$(BUILD)/paper-report: $(REPORTER_OBJECTS) $(TOOL_OBJECTS) $(BUILD)/made/library.a
	@echo 'LINK $@'
	@$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(TOOL_LIBS) $(DEVICE_RUNTIME) $(LIBRARY_LIBS)

$(BUILD)/gemsxr-tests: $(TEST_OBJECTS) $(TOOL_OBJECTS) $(BUILD)/made/library.a
	@echo 'LINK $@'
	@$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ -lcmocka $(TOOL_LIBS) $(DEVICE_RUNTIME) $(LIBRARY_LIBS)

$(BUILD)/gemsxr-mpi: $(call objects,$(filter-out tests/%,$(MPI_SOURCES)) $(addprefix cli/,program.c progress.c result.c shared.c))
$(BUILD)/gemsxr-mpi-tests: $(call objects,$(filter-out cli/% mpi/scaling.c,$(MPI_SOURCES)) $(addprefix tests/support/,matching.c random_local.c random_scene.c scene.c support.c))
$(BUILD)/gemsxr-mpi-tests: private MPI_LIBS += -lcmocka
$(BUILD)/gemsxr-mpi $(BUILD)/gemsxr-mpi-tests: $(BUILD)/made/tools.a $(BUILD)/made/library.a
	@echo 'LINK $@'
	@$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) $(filter %.a,$^) $(MPI_LIBS) $(TOOL_LIBS) $(DEVICE_RUNTIME) $(LIBRARY_LIBS)

$(BUILD)/fuzz-%: $(BUILD)/obj/tests/fuzz/%.c.o $(BUILD)/made/tools.a $(BUILD)/made/library.a
	@echo 'LINK $@'
	@$(CC) $(ALL_CFLAGS) -fsanitize=fuzzer $(LDFLAGS) -o $@ $^ $$(nm $< | sed -n 's/.* T __wrap_/-Wl,--wrap=/p') $(TOOL_LIBS) $(LIBRARY_LIBS)

# The manual's examples see only the public header, and link none of the tools' libraries.
$(BUILD)/%-example: docs/%.md $(BUILD)/libgemsxr.a
	@packaging/code-block.sh c 1 $< | \
	    $(CC) -Iinclude $(ALL_CFLAGS) $(WARNINGS) $(LDFLAGS) -o $@ -x c - -x none $(BUILD)/libgemsxr.a $(LIBRARY_LIBS)

# One program of the release, built with the release's headers and with today's.
$(BUILD)/released-client: private HEADERS := tests/released/client
$(BUILD)/rebuilt-client: private HEADERS := include
$(CLIENTS): tests/released/client/main.c $(filter %.so.$(VERSION),$(LIBRARIES))
	@$(CC) -I$(HEADERS) $(ALL_CFLAGS) $(WARNINGS) $(LDFLAGS) -o $@ $^

# Like the manual's examples, plug-ins see only the public headers.
$(BUILD)/plugin-c.so: private SOURCE := examples/plugin.c
$(BUILD)/plugin-faulty.so: private SOURCE := tests/plugins/faulty.c
$(BUILD)/plugin-c.so $(BUILD)/plugin-faulty.so: examples/plugin.c tests/plugins/faulty.c $(wildcard include/*.h) $(BUILD)/flags
	@$(CC) -Iinclude $(ALL_CFLAGS) $(WARNINGS) -shared -o $@ $(SOURCE)

$(BUILD)/plugin-cuda.so: examples/plugin.cu $(wildcard include/*.h) $(BUILD)/flags
	@$(NVCC) -Iinclude $(NVCC_FLAGS) -shared -o $@ $<

$(BUILD)/direct.so: python/overhead/direct.c $(BUILD)/libgemsxr.a
	@$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) $(WARNINGS) -shared -o $@ $^ $(LIBRARY_LIBS)

$(BUILD)/nvtx-recorder.so: tests/plugins/nvtx_recorder.c $(BUILD)/flags
	@$(CC) $(ALL_CPPFLAGS) -std=c11 $(CFLAGS) -shared -fPIC -o $@ $<

$(TEST_OBJECTS) $(call objects,$(FUZZ_SOURCES)) $(filter $(BUILD)/obj/tests/%,$(MPI_OBJECTS)): private WARNINGS := -Wall
$(BUILD)/obj/%.c.o: %.c $(BUILD)/flags
	@mkdir -p $(@D) && echo 'CC   $<'
	@$(CC) $(ALL_CPPFLAGS) $(HDF5_FLAGS) $(ALL_CFLAGS) $(WARNINGS) $(FLAGS_$<) -MMD -MP -c -o $@ $<

$(BUILD)/obj/%.cu.o: %.cu $(BUILD)/flags
	@mkdir -p $(@D) && echo 'NVCC $<'
	@$(NVCC) -I. -Iinclude $(NVCC_FLAGS) $(FLAGS_$<) -MMD -MP -c -o $@ $<

$(BUILD)/made/nested-link.o: $(call objects,kernels/cuda/nested.cu)
	@mkdir -p $(@D) && echo 'LINK $@'
	@$(NVCC) $(NVCC_FLAGS) -dlink -o $@ $<

$(BUILD)/made/%.o: $(BUILD)/made/%.c $(BUILD)/flags
	@$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -c -o $@ $<

# Writes what a command prints to the target, whose date changes only if its content does.
# The scratch file has the shell's process number, since pip's make may run beside another.
update = mkdir -p $(@D) && new=$@.$$$$ && { $1; } >$$new && { cmp -s $$new $@ && rm $$new || mv $$new $@; }

$(BUILD)/flags: FORCE | $(filter deps,$(MAKECMDGOALS))
	@$(call update,echo $(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) $(WERROR) $(LDFLAGS) $(NVCC) $(NVCC_FLAGS))

$(BUILD)/made/profiles.c: FORCE
	@$(call update,packaging/embed.sh gem_profiles $(sort $(wildcard profiles/*.ini)))

$(BUILD)/made/plots.c: FORCE
	@$(call update,packaging/embed.sh gem_plots $(sort $(wildcard plots/*.gp)))

$(BUILD)/made/sweeps.c: FORCE
	@$(call update,packaging/embed.sh gem_sweeps $(sort $(wildcard bench/sweeps/*.ini)))

$(BUILD)/made/page.c: FORCE
	@$(call update,packaging/embed.sh gem_page_files $(sort $(wildcard live/page/*)))

$(BUILD)/made/octave.c: FORCE
	@$(call update,packaging/embed.sh gem_octave_scripts $(sort $(wildcard paper/*.m kernels/baselines/*.m)))

$(BUILD)/made/build.c: FORCE
	@$(call update,packaging/describe-build.sh)

-include $(patsubst %.o,%.d,$(LIBRARY_OBJECTS) $(TOOL_OBJECTS) $(CLI_OBJECTS) $(REPORTER_OBJECTS) $(TEST_OBJECTS) $(MPI_OBJECTS) $(call objects,$(FUZZ_SOURCES)))

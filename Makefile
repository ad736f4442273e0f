# make            build the module, as build/xpu/core.so, and the command, as build/bin/xpu
# make demo       install what is missing, build, and run a first example
# make test       the same for the specs; SPEC=file and ON=names narrow them (see tests/run.lua)
# make bench      compare with OpenMP C, Numba and Taichi, and time a GPU if there is one; ARGS goes to the CPU part
# make bench-gpu  compare a GPU with CUDA C, CuPy and Numba-CUDA; make gpu-resources needs none
# make bench-library   compare array maths, sorting and matmul with NumPy and OpenBLAS
# make bench-mpi  compare two ranks with two threads, and with C and MPI
# make sanitize, make sanitize-threads   some specs, or SPEC, under the sanitizers
# make sanitize-gpu   the same under compute-sanitizer, on an NVIDIA GPU
# make fuzz       feed the readers of bytecode and .npy files random bytes
# make fuzz-kernels   compare KERNELS random kernels with the interpreter, at every lane width and as CUDA
# make endurance  millions of launches, with memory, mappings and descriptors watched
# make install    under DESTDIR and PREFIX
# make reference  write docs/reference.md from lua/xpu/definitions/
# make bundle     a folder that does all this on a machine with no Lua and no network
# make lint, make format, make clean

# Only a bundle has this file, which points at the bundle's own Lua.
-include runtime/bundle.mk

CFLAGS ?= -O2 -g
LUA ?= lua5.4
LUA_INCDIR ?= /usr/include/lua5.4
LUA_LANGUAGE_SERVER ?= lua-language-server
SETUP ?= sh tests/setup.sh
PREFIX ?= /usr/local
INST_BINDIR ?= $(PREFIX)/bin
INST_LUADIR ?= $(PREFIX)/share/lua/5.4
INST_LIBDIR ?= $(PREFIX)/lib/lua/5.4

XPU_CFLAGS = -std=c11 -D_GNU_SOURCE -Wall -Wextra -Wshadow -fPIC -fvisibility=hidden -fno-plt -fopenmp \
  -ffp-contract=off -Isrc -Ibuild -isystem "$(LUA_INCDIR)"
# OpenMP's threads outlive lua_close, so the code that they run must never be unloaded.
XPU_LDFLAGS = -shared -fopenmp -Wl,-z,nodelete -Wl,--version-script=src/exports.map

SOURCES := $(sort $(shell find src -name '*.c' -not -path 'src/mpi/*'))
OBJECTS := $(SOURCES:%.c=build/%.o)
PRELUDES := $(patsubst src/%,build/%.inc,$(wildcard src/prelude/*.h))
MODULES = $(shell cd lua && find . -name '*.lua')
C_FILES = $(shell find src tests examples -name '*.[ch]' -o -name '*.cpp' -o -name '*.cu')
SUBMAKE = $(MAKE) --no-print-directory

export CC LUA LUA_INCDIR
export LUA_PATH := $(CURDIR)/lua/?.lua;$(CURDIR)/lua/?/init.lua;./?.lua;$(or $(LUA_PATH_5_4),$(LUA_PATH),;)
export LUA_CPATH := $(CURDIR)/build/?.so;$(or $(LUA_CPATH_5_4),$(LUA_CPATH),;)
unexport LUA_PATH_5_4 LUA_CPATH_5_4

.PHONY: all demo test specs bench bench-library install install-modules reference bundle
.PHONY: bench-gpu gpu-resources fuzz-kernels endurance lint lint-format lint-c lint-lua lint-types format clean
.DELETE_ON_ERROR:

all: build/xpu/core.so build/bin/xpu

-include src/mpi/mpi.mk
-include tests/standin/standin.mk
-include tests/sanitize/sanitize.mk

build/xpu/core.so: $(OBJECTS) src/exports.map
	@mkdir -p $(@D)
	$(CC) $(XPU_LDFLAGS) $(LDFLAGS) -o $@ $(OBJECTS) -lm -ldl

# Prints the command's script with this Lua, and the folders of the Lua files and of the module first on the paths.
command = { echo '\#!/usr/bin/env $(LUA)'; \
  printf 'package.%s = [[%s;]] .. package.%s\n' path "$(1)/?.lua" path cpath "$(2)/?.so" cpath; \
  tail -n +2 lua/bin/xpu; }

build/bin/xpu: lua/bin/xpu Makefile
	@mkdir -p $(@D)
	@$(call command,$(CURDIR)/lua,$(CURDIR)/build) > $@
	@chmod 755 $@

build/%.o: %.c | $(PRELUDES)
	@mkdir -p $(@D)
	@echo $(CC) $<
	@$(CC) $(XPU_CFLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

# A prelude's bytes as the initialiser of a string.
$(PRELUDES): build/%.inc: src/%
	@mkdir -p $(@D)
	@{ od -An -v -tx1 $< | sed "s/ \(..\)/'\\\\x\1',/g"; echo 0; } > $@

build/tests/host.so: build/tests/host.o
	$(CC) -shared -pthread $(LDFLAGS) -o $@ $<

# These build in a second make, which starts only when the set-up is done.
demo:
	@$(SETUP) build
	@$(SUBMAKE) all
	"$(LUA)" examples/axpy.lua

test:
	@$(SETUP) build test
	@$(SUBMAKE) specs

specs: all build/tests/host.so $(if $(NVRTC),standin)
	@NVRTC="$(NVRTC)" ON="$(ON)" "$(LUA)" tests/run.lua $(SPEC)

bench:
	@$(SETUP) build bench
	@$(SUBMAKE) all
	"$(LUA)" tests/bench/run.lua $(ARGS)
	"$(LUA)" tests/bench/launches.lua
	"$(LUA)" tests/bench/queues.lua
	"$(LUA)" tests/bench/vegas.lua
	"$(LUA)" tests/bench/gpu.lua

bench-gpu:
	@$(SETUP) build bench
	@$(SUBMAKE) all
	"$(LUA)" tests/bench/gpu.lua $(ARGS)

gpu-resources: all
	"$(LUA)" tests/bench/gpu/resources.lua $(ARGS)

bench-library:
	@$(SETUP) build test
	@$(SUBMAKE) all
	"$(LUA)" tests/bench/library.lua $(ARGS)

fuzz-kernels: all $(if $(NVRTC),standin)
	@mkdir -p build/tests
	@NVRTC="$(NVRTC)" ON="$(ON)" "$(LUA)" tests/fuzz/spread.lua $(or $(KERNELS),2000) $(or $(SEED),1) $(FAMILIES)

endurance:
	@$(SETUP) build test
	@$(SUBMAKE) all
	"$(LUA)" tests/bench/endurance.lua $(ARGS)

install: install-modules
	$(call command,$(INST_LUADIR),$(INST_LIBDIR)) | install -D -m 755 /dev/stdin "$(DESTDIR)$(INST_BINDIR)/xpu"

# LuaRocks wraps the command itself.
install-modules: all
	install -D -m 755 build/xpu/core.so "$(DESTDIR)$(INST_LIBDIR)/xpu/core.so"
	for file in $(MODULES); do install -D -m 644 lua/$$file "$(DESTDIR)$(INST_LUADIR)/$$file" || exit; done

reference: all
	"$(LUA)" tests/reference.lua > build/reference.md
	mv build/reference.md docs/reference.md

bundle:
	@$(SETUP) build test
	"$(LUA)" tests/bundle.lua bundle

lint: lint-format lint-c lint-lua lint-types

lint-format:
	@clang-format --dry-run --Werror $(C_FILES)

lint-c: $(PRELUDES)
	@printf '%s\n' $(SOURCES) tests/host.c $(if $(NVRTC),$(wildcard tests/standin/*.c)) | \
	  xargs -P "$$(nproc)" -I {} clang-tidy --quiet {} -- $(XPU_CFLAGS) -fno-caret-diagnostics \
	  $(if $(NVRTC),-idirafter $(CUDA_INCLUDE))

lint-lua:
	luacheck --quiet .

lint-types:
	"$(LUA_LANGUAGE_SERVER)" --check=lua --configpath="$(CURDIR)/.luarc.json" --logpath=build/lua-language-server

format:
	clang-format -i $(C_FILES)

clean:
	rm -rf build bundle

-include $(OBJECTS:.o=.d)

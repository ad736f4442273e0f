# Further builds of the module, under the sanitizers, and runs of specs on them. The scripts beside this file put
# the interpreter and the generated kernels under them too.

ADDRESS = -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all -fno-omit-frame-pointer
THREAD = -fsanitize=thread
ADDRESS_OBJECTS := $(patsubst %.c,build/asan/%.o,$(SOURCES) tests/sanitize/scarcity.c)
THREAD_OBJECTS := $(SOURCES:%.c=build/tsan/%.o)
ADDRESS_SPECS = tests/sanitize/scarcity.lua $(patsubst %,tests/%_spec.lua,misuse array convert struct errors checks \
  capture replay tables lists aliases races kernel lanes atomic reduce scan teams options queue memory npy interop)
THREAD_SPECS = tests/queue_spec.lua tests/process_spec.lua
MADE_TO_FAIL = malloc calloc realloc reallocarray aligned_alloc strdup asprintf dlsym

# The command that runs specs under asan or tsan.
under = env INTERPRETER="$$(command -v "$(LUA)")" LUA="$(CURDIR)/tests/sanitize/lua" OMP_WAIT_POLICY=passive \
  SANITIZER_PRELOAD="$$(gcc -print-file-name=lib$(1).so):$(CURDIR)/build/tests/preload.so" \
  LUA_CPATH="$(CURDIR)/build/$(1)/?.so;$$LUA_CPATH" XPU_CACHE_DIR="$(CURDIR)/build/cache" \
  tests/sanitize/lua tests/busted.lua --exclude-tags=gpu,cuda,hip,opencl,standin,no_$(1)

.PHONY: sanitize sanitize-threads
sanitize: build/asan/xpu/core.so build/tests/preload.so build/tests/host.so $(if $(NVRTC),standin)
	@XPU_DEVICE=cpu XPU_CC="$(CURDIR)/tests/sanitize/cc" SANITIZERS="$(ADDRESS)" \
	  $(call under,asan) $(or $(SPEC),$(ADDRESS_SPECS))
	@$(if $(SPEC),,$(if $(NVRTC),XPU_DEVICE=cuda LD_LIBRARY_PATH="$(CURDIR)/$(STANDIN):$$LD_LIBRARY_PATH" \
	  $(call under,asan) tests/sanitize/scarcity.lua))

sanitize-threads: build/tsan/xpu/core.so build/tests/preload.so build/tests/host.so
	@XPU_DEVICE=cpu $(call under,tsan) $(or $(SPEC),$(THREAD_SPECS))

build/asan/%: SANITIZERS = $(ADDRESS)
build/tsan/%: SANITIZERS = $(THREAD)
build/asan/xpu/core.so: WRAP = $(MADE_TO_FAIL:%=-Wl,--wrap=%)
build/asan/xpu/core.so: $(ADDRESS_OBJECTS)
build/tsan/xpu/core.so: $(THREAD_OBJECTS)
build/asan/xpu/core.so build/tsan/xpu/core.so:
	@mkdir -p $(@D)
	@gcc -shared -fopenmp -Wl,-z,nodelete $(WRAP) $(SANITIZERS) -o $@ $^ -lm -ldl

compile_sanitized = mkdir -p $(@D) && gcc $(XPU_CFLAGS) $(SANITIZERS) -g1 -MMD -MP -c -o $@ $<
build/asan/%.o: %.c | $(PRELUDES)
	@$(compile_sanitized)
build/tsan/%.o: %.c | $(PRELUDES)
	@$(compile_sanitized)

build/tests/preload.so: tests/sanitize/preload.c
	@mkdir -p $(@D)
	@gcc -shared -fPIC -o $@ $<

-include $(ADDRESS_OBJECTS:.o=.d) $(THREAD_OBJECTS:.o=.d)

# ---- NVIDIA's compute-sanitizer, on a GPU. `make -j` runs its tools and the specs side by side. ----

GPU_TOOLS = memcheck racecheck synccheck initcheck
GPU_SPECS = $(patsubst %,tests/%_spec.lua,gpu kernel checks struct lists matrices graphs atomic collisions reduce scan teams \
  rows sort axis replay)
GPU_RUNS = $(foreach tool,$(GPU_TOOLS),$(addprefix sanitize-gpu/$(tool)/,$(or $(SPEC),$(GPU_SPECS))))

.PHONY: sanitize-gpu $(GPU_RUNS)
sanitize-gpu: $(GPU_RUNS)
$(GPU_RUNS): sanitize-gpu/%: all build/tests/host.so
	XPU_DEVICE=cuda XPU_CACHE_DIR="$${XPU_CACHE_DIR:-$(CURDIR)/build/cache}" compute-sanitizer --error-exitcode 1 \
	  --tool $(firstword $(subst /, ,$*)) "$(LUA)" tests/busted.lua --exclude-tags=once,hip,opencl,standin,no_gpu_sanitizer \
	  $(patsubst $(firstword $(subst /, ,$*))/%,%,$*)

# ---- libFuzzer. What it finds is left in build/fuzz/. ----

FUZZ_SECONDS ?= 600

.PHONY: fuzz
fuzz: all build/fuzz/fuzz_bytecode build/fuzz/fuzz_npy
	@mkdir -p build/fuzz/bytecode build/fuzz/npy
	"$(LUA)" tests/sanitize/seeds.lua build/fuzz $(wildcard examples/*.lua)
	for reader in bytecode npy; do \
	  build/fuzz/fuzz_$$reader -max_total_time=$(FUZZ_SECONDS) -timeout=10 -verbosity=0 -print_final_stats=1 \
	    -artifact_prefix=build/fuzz/ build/fuzz/$$reader || exit; \
	done

build/fuzz/fuzz_bytecode: tests/sanitize/fuzz_bytecode.c src/compiler/front/bytecode.c src/base/arena.c src/base/error.c
	@mkdir -p $(@D)
	clang -D_GNU_SOURCE -D__SANITIZE_ADDRESS__ -Isrc -O1 -g -fsanitize=fuzzer $(ADDRESS) -o $@ $^

build/fuzz/fuzz_npy: tests/sanitize/fuzz_npy.c $(SOURCES:%.c=build/asan/%.o)
	@mkdir -p $(@D)
	@gcc $(XPU_CFLAGS) $(ADDRESS) -g -o $@ $^ "$$(clang -print-file-name=libclang_rt.fuzzer-$$(uname -m).a)" \
	  -llua5.4 -lstdc++ -lm -ldl

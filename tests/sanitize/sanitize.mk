# A second build of the module, under the address and undefined-behaviour sanitizers, and a run of specs on it.
# The scripts beside this file put the interpreter and the generated kernels under them too.

SANITIZERS = -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all -fno-omit-frame-pointer
SANITIZED := $(patsubst %.c,build/sanitize/%.o,$(SOURCES) tests/sanitize/scarcity.c)
ALLOCATORS = malloc calloc realloc reallocarray aligned_alloc strdup asprintf
SANITIZED_SPECS = tests/sanitize/scarcity.lua $(patsubst %,tests/%_spec.lua,misuse array struct errors checks \
  capture tables lists races queue teams npy interop)

.PHONY: sanitize
sanitize: build/sanitize/xpu/core.so build/sanitize/preload.so build/tests/host.so
	SANITIZERS="$(SANITIZERS)" INTERPRETER="$$(command -v "$(LUA)")" LUA="$(CURDIR)/tests/sanitize/lua" \
	  SANITIZER_PRELOAD="$$(gcc -print-file-name=libasan.so):$(CURDIR)/build/sanitize/preload.so" \
	  XPU_CC="$(CURDIR)/tests/sanitize/cc" XPU_CACHE_DIR="$(CURDIR)/build/sanitize/cache" XPU_DEVICE=cpu \
	  LUA_CPATH="$(CURDIR)/build/sanitize/?.so;$$LUA_CPATH" OMP_WAIT_POLICY=passive \
	  "$(CURDIR)/tests/sanitize/lua" tests/busted.lua --exclude-tags=gpu,cuda,hip,opencl,standin,unsanitized \
	  $(or $(SPEC),$(SANITIZED_SPECS))

build/sanitize/xpu/core.so: $(SANITIZED)
	@mkdir -p $(@D)
	@gcc -shared -fopenmp -Wl,-z,nodelete $(ALLOCATORS:%=-Wl,--wrap=%) $(SANITIZERS) -o $@ $(SANITIZED) -lm -ldl

build/sanitize/preload.so: tests/sanitize/preload.c
	@mkdir -p $(@D)
	@gcc -shared -fPIC -o $@ $<

build/sanitize/%.o: %.c | $(PRELUDES)
	@mkdir -p $(@D)
	@gcc $(XPU_CFLAGS) $(SANITIZERS) -g1 -MMD -MP -c -o $@ $<

-include $(SANITIZED:.o=.d)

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
	clang -D_GNU_SOURCE -D__SANITIZE_ADDRESS__ -Isrc -O1 -g -fsanitize=fuzzer $(SANITIZERS) -o $@ $^

build/fuzz/fuzz_npy: tests/sanitize/fuzz_npy.c $(SOURCES:%.c=build/sanitize/%.o)
	@mkdir -p $(@D)
	@gcc $(XPU_CFLAGS) $(SANITIZERS) -g -o $@ $^ "$$(clang -print-file-name=libclang_rt.fuzzer-$$(uname -m).a)" \
	  -llua5.4 -lstdc++ -lm -ldl

# Builds the stand-in for the CUDA driver (see driver.h) into build/standin. With that folder first on
# LD_LIBRARY_PATH it takes the place of the real one. NVRTC is empty where it or its headers are missing.

CUDA_ROOTS := $(CUDA_HOME) $(CUDA_PATH) $(CONDA_PREFIX) /usr/local/cuda /usr
cuda_find = $(firstword $(wildcard $(foreach root,$(CUDA_ROOTS),$(addprefix $(root)/,$(1)))))
CUDA_INCLUDE := $(patsubst %/nvrtc.h,%,$(call cuda_find,include/nvrtc.h targets/*/include/nvrtc.h))
NVRTC := $(if $(wildcard $(CUDA_INCLUDE)/cuda.h),$(call cuda_find,$(foreach \
  version,13 12,$(addsuffix /libnvrtc.so.$(version),lib64 lib lib/*-linux-gnu))))

STANDIN := build/standin
STANDIN_HEADERS := $(addprefix tests/standin/,driver.h folder.h protocol.h)
STANDIN_CC = $(CC) -std=c11 -D_GNU_SOURCE -Wall -Wextra -Wshadow -O2 -g -fPIC -pthread -Isrc \
  -idirafter $(CUDA_INCLUDE)

.PHONY: standin
standin: $(addprefix $(STANDIN)/,libcuda.so.1 libnvrtc.so.13 device caller.so cuda_on_host.h declarations.o)

$(STANDIN)/libcuda.so.1: $(addprefix tests/standin/,context.c memory.c module.c stream.c) $(STANDIN_HEADERS)
	@mkdir -p $(@D)
	$(STANDIN_CC) -shared -o $@ $(filter %.c,$^) -ldl

# The real NVRTC looks for its builtins on the library path.
$(STANDIN)/libnvrtc.so.13: tests/standin/nvrtc.c $(STANDIN_HEADERS) $(NVRTC)
	@mkdir -p $(@D)/real
	ln -sf $(abspath $(NVRTC)) $(@D)/real/libnvrtc.so
	ln -sf $(abspath $(wildcard $(dir $(NVRTC))libnvrtc-builtins.so.*)) $(@D)
	$(STANDIN_CC) -shared -o $@ $< -ldl

# Fibers jump between stacks, which the fortified longjmp and shadow stacks forbid. Kernels call libm.
$(STANDIN)/device: tests/standin/device.c $(STANDIN_HEADERS)
	@mkdir -p $(@D)
	$(STANDIN_CC) -U_FORTIFY_SOURCE -fcf-protection=none -rdynamic -o $@ $< -Wl,--no-as-needed -lm -ldl

$(STANDIN)/caller.so: tests/standin/caller.c
	@mkdir -p $(@D)
	$(STANDIN_CC) -I$(LUA_INCDIR) -shared -o $@ $< -ldl

# The kernels built for the host depend on this header and on the flags in module.c.
$(STANDIN)/cuda_on_host.h: tests/standin/cuda_on_host.h tests/standin/module.c
	rm -rf $(@D)/cache
	@mkdir -p $(@D)/cache
	cp $< $@

$(STANDIN)/declarations.o: tests/standin/declarations.c src/backends/gpu/api.h
	@mkdir -p $(@D)
	$(STANDIN_CC) -c -o $@ $<

# Builds the stand-ins for the GPU drivers (see driver.h): CUDA's into build/standin, and HIP's into its folder
# hip. With such a folder first on LD_LIBRARY_PATH, a stand-in takes the place of the real driver.
# NVRTC is empty where it or its headers are missing. So is HIPRTC, whose stand-in is built on CUDA's.

first_below = $(firstword $(wildcard $(foreach root,$(1),$(addprefix $(root)/,$(2)))))
in_lib = $(foreach file,$(1),$(addsuffix /$(file),lib64 lib lib/*-linux-gnu))

CUDA_ROOTS := $(CUDA_HOME) $(CUDA_PATH) $(CONDA_PREFIX) /usr/local/cuda /usr
CUDA_INCLUDE := $(patsubst %/nvrtc.h,%,$(call first_below,$(CUDA_ROOTS),include/nvrtc.h targets/*/include/nvrtc.h))
NVRTC := $(if $(wildcard $(CUDA_INCLUDE)/cuda.h),$(call first_below,$(CUDA_ROOTS),$(call \
  in_lib,libnvrtc.so.13 libnvrtc.so.12)))

HIP_ROOTS := $(ROCM_PATH) $(CONDA_PREFIX) /opt/rocm /usr
HIPRTC := $(if $(NVRTC),$(call first_below,$(HIP_ROOTS),$(call \
  in_lib,libhiprtc.so.7 libhiprtc.so.6 libhiprtc.so.5 libamdhip64.so.5)))
ROCM_MAJOR := $(lastword $(subst ., ,$(HIPRTC)))
HIPBLAS_MAJOR := $(patsubst 5,1,$(patsubst 6,2,$(patsubst 7,3,$(ROCM_MAJOR))))
export HIPRTC

# For tests/gpu_headers_spec.lua. .ci/run unpacks the headers of several releases of ROCm.
export CUDA_INCLUDE
export HIP_INCLUDES := $(patsubst %/hip/hiprtc.h,%,$(call first_below,$(HIP_ROOTS),include/hip/hiprtc.h) \
  $(wildcard build/rocm-headers/*/usr/include/hip/hiprtc.h))

STANDIN := build/standin
STANDIN_DRIVER := $(addprefix tests/standin/,context.c memory.c module.c stream.c)
STANDIN_HEADERS := $(addprefix tests/standin/,driver.h folder.h protocol.h)
STANDIN_CC = $(CC) -std=c11 -D_GNU_SOURCE -Wall -Wextra -Wshadow -O2 -g -fPIC -pthread -idirafter $(CUDA_INCLUDE)
STANDIN_FOLDERS := $(STANDIN) $(if $(HIPRTC),$(STANDIN)/hip)

.PHONY: standin
standin: $(addprefix $(STANDIN)/,libcuda.so.1 libnvrtc.so.13 libcublas.so.13 caller.so) \
  $(if $(HIPRTC),$(STANDIN)/hip/libamdhip64.so.$(ROCM_MAJOR) $(STANDIN)/hip/libhiprtc.so.$(ROCM_MAJOR)) \
  $(if $(HIPRTC),$(STANDIN)/hip/libhipblas.so.$(HIPBLAS_MAJOR)) \
  $(STANDIN_FOLDERS:=/device) $(STANDIN_FOLDERS:=/cuda_on_host.h)

$(STANDIN)/libcuda.so.1: $(STANDIN_DRIVER) $(STANDIN_HEADERS)
	@mkdir -p $(@D)
	$(STANDIN_CC) -shared -o $@ $(STANDIN_DRIVER) -ldl

$(STANDIN)/hip/libamdhip64.so.%: tests/standin/hip.c $(STANDIN_DRIVER) $(STANDIN_HEADERS)
	@mkdir -p $(@D)
	$(STANDIN_CC) -shared -Wl,-Bsymbolic -o $@ $< $(STANDIN_DRIVER) -ldl

$(STANDIN)/libcublas.so.13: tests/standin/blas.c $(STANDIN)/libcuda.so.1
	$(STANDIN_CC) -shared -o $@ $< -L$(@D) -l:libcuda.so.1

$(STANDIN)/hip/libhipblas.so.%: tests/standin/blas.c $(STANDIN)/hip/libamdhip64.so.$(ROCM_MAJOR)
	$(STANDIN_CC) -DSTANDIN_HIP -shared -o $@ $< -L$(@D) -l:libamdhip64.so.$(ROCM_MAJOR)

# The real NVRTC looks for its builtins on the library path.
$(STANDIN)/libnvrtc.so.13: tests/standin/rtc.c $(STANDIN_HEADERS) $(NVRTC)
	@mkdir -p $(@D)/real
	ln -sf $(abspath $(NVRTC)) $(@D)/real/compiler.so
	ln -sf $(abspath $(wildcard $(dir $(NVRTC))libnvrtc-builtins.so.*)) $(@D)
	$(STANDIN_CC) -shared -o $@ $< -ldl

$(STANDIN)/hip/libhiprtc.so.%: tests/standin/rtc.c $(STANDIN_HEADERS) $(HIPRTC)
	@mkdir -p $(@D)/real
	ln -sf $(abspath $(HIPRTC)) $(@D)/real/compiler.so
	$(STANDIN_CC) -DSTANDIN_HIP -shared -o $@ $< -ldl

# Fibers jump between stacks, which the fortified longjmp and shadow stacks forbid. Kernels call libm.
$(STANDIN_FOLDERS:=/device): tests/standin/device.c $(STANDIN_HEADERS)
	@mkdir -p $(@D)
	$(STANDIN_CC) -U_FORTIFY_SOURCE -fcf-protection=none -rdynamic -o $@ $< -Wl,--no-as-needed -lm -ldl

$(STANDIN)/caller.so: tests/standin/caller.c
	@mkdir -p $(@D)
	$(STANDIN_CC) -I$(LUA_INCDIR) -shared -o $@ $< -ldl

# The kernels built for the host depend on this header and on the flags in module.c.
$(STANDIN_FOLDERS:=/cuda_on_host.h): tests/standin/cuda_on_host.h tests/standin/module.c
	rm -rf $(@D)/cache
	@mkdir -p $(@D)/cache
	cp $< $@

# The module xpu.mpi.core. It is built where there is an MPI, and only it is linked with that.
MPICC ?= mpicc
MPI_SOURCES := $(wildcard src/mpi/*.c)
# Some builds of mpicc, such as conda's, do not record where their library is.
MPI_RPATH = $(patsubst -L%,-Xlinker -rpath=%,$(filter -L%,$(shell $(MPICC) -show)))

ifneq ($(shell command -v $(MPICC)),)
all: build/xpu/mpi/core.so
install-modules: install-mpi
lint: lint-mpi
endif

.PHONY: test-other-mpi install-mpi lint-mpi bench-mpi

# It is never unloaded, because it ends the job when the process exits.
build/xpu/mpi/core.so: $(MPI_SOURCES) src/mpi/job.h src/exports.map
	@mkdir -p $(@D)
	$(MPICC) $(XPU_CFLAGS) $(CPPFLAGS) $(CFLAGS) $(XPU_LDFLAGS) $(MPI_RPATH) $(LDFLAGS) -o $@ $(MPI_SOURCES)

# Runs the specs of xpu.mpi with the MPI under MPI_HOME. The module that it builds goes again afterwards.
test-other-mpi:
	rm -f build/xpu/mpi/core.so
	PATH="$(MPI_HOME)/bin:$$PATH" MPICH_CC="$(CC)" $(SUBMAKE) specs MPICC=mpicc SPEC=tests/mpi_spec.lua; \
	  status=$$?; rm -f build/xpu/mpi/core.so; exit $$status

install-mpi: build/xpu/mpi/core.so
	install -D -m 755 $< "$(DESTDIR)$(INST_LIBDIR)/xpu/mpi/core.so"

# The analyzer takes no call but MPI_Wait for the end of a request.
lint-mpi:
	clang-tidy --quiet --checks=-clang-analyzer-optin.mpi.MPI-Checker \
	  $(MPI_SOURCES) -- $(XPU_CFLAGS) -fno-caret-diagnostics \
	  $(patsubst -I%,-isystem %,$(filter -I%,$(shell $(MPICC) -show)))

bench-mpi: all
	@mkdir -p build/bench
	$(MPICC) -O3 -march=native -ffp-contract=off -o build/bench/stencil_mpi tests/bench/stencil_mpi.c
	"$(LUA)" tests/bench/mpi.lua $(ARGS)

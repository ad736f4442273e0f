"""The rows of gpu.lua in Python. The first argument is "cupy" or "numba"; ../run.lua describes the rest and the output."""
import importlib
import pathlib
import sys
import time

SYSTEM, SECONDS, ROWS = sys.argv[1], float(sys.argv[2]), sys.argv[3:]

# Given no rows, the CPU's peer only defines its kernels, their inputs and the method of timing.
sys.argv[1:] = ["numba", "exact", "0"]
sys.path.insert(0, str(pathlib.Path(__file__).parent.parent))
on_cpu = importlib.import_module("peer")
system = importlib.import_module("with_" + SYSTEM)


def now():
    system.synchronize()
    return time.perf_counter()


for name, n, count, inputs in zip(*[iter(ROWS)] * 4):
    if hasattr(system, name):
        run = getattr(system, name)
        arguments = [int(n)] + system.upload(name, on_cpu.arrays_for(name, int(n), int(count), inputs))
        run(*arguments)
        checksum = on_cpu.checksum_of(system.download(arguments[1]))
        print(name, n, on_cpu.least_seconds(run, arguments, SECONDS, now), checksum, flush=True)

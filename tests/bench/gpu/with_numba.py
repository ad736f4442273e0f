"""Rows in Numba-CUDA. Those kernels of ../peer.py whose outer loop suits a GPU run with a thread for each pass."""
import warnings

import numpy
import peer as on_cpu
from numba import cuda

# Numba-CUDA asks for this when it first compiles, and NumPy 2.5 lacks it.
numpy.row_stack = numpy.vstack

BLOCK, PATCH = 256, (32, 8)

warnings.filterwarnings("ignore", "(?s).*under-utilization")
synchronize = cuda.synchronize


def upload(name, arrays):
    return [cuda.to_device(array) for array in arrays]


def download(array):
    return array.copy_to_host()


@cuda.jit(device=True)
def own_pass(count):
    return range(cuda.grid(1), min(cuda.grid(1) + 1, count))


def in_line(kernel, passes=lambda n: n):
    return lambda n, *arrays: kernel[-(-passes(n) // BLOCK), BLOCK](n, *arrays)


def in_plane(kernel):
    return lambda n, *arrays: kernel[(-(-n // PATCH[0]), -(-n // PATCH[1])), PATCH](n, *arrays)


def adopted(name, *passes):
    return in_line(cuda.jit(getattr(on_cpu, name).py_func), *passes)


on_cpu.prange = own_pass
for shared in ("kepler black_scholes lorenz nas_ep n_body docking transport hllc copy mul add triad gather scatter "
               "particles stepped").split():
    globals()[shared] = adopted(shared)
mandelbrot, rows_of_3 = adopted("mandelbrot", lambda n: n * n), adopted("rows_of_3", lambda n: 3 * n)
time_step = adopted("time_step")


def time_steps(n, u, new):
    for _ in range(100):
        time_step(n, new, u)
        u, new = new, u


@in_line
@cuda.jit
def scatter_add(n, out, a, places):
    for i in own_pass(n):
        cuda.atomic.add(out, places[i] >> 4, a[i])


@in_plane
@cuda.jit
def transpose(n, out, a):
    j, i = cuda.grid(2)
    if i < n and j < n:
        out[i, j] = a[j, i]


@in_plane
@cuda.jit
def heat(n, out, u):
    j, i = cuda.grid(2)
    if 0 < i < n - 1 and 0 < j < n - 1:
        out[i, j] = u[i, j] + 0.2 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j])

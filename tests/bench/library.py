"""NumPy's side of library.lua. Each line of input has a size, a number of calls, and a function that takes the
operands and gives the work. For each it prints the least seconds of one call and a checksum of the result.
"""
import functools
import os
import sys
import time

# OpenBLAS's idle threads would otherwise spin through xpu's turn. This lets them do so for a millisecond or two.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "22")

import numpy as np

ROUNDS, LEAST_SECONDS = 2, 0.03
clock = time.process_time if os.getenv("OMP_NUM_THREADS") == "1" else time.perf_counter

# Once malloc has freed so large a block, it keeps NumPy's temporary arrays instead of mapping each afresh.
np.empty(30 << 20, np.uint8)


@functools.cache
def operands_of(n):
    i = np.arange(1, n + 1)
    x, y = (i * i % 1000003 * 7919 % 1000003 + i / n) / 1000004, i / n
    rows = 10 ** (len(str(n)) // 2)
    m = x.reshape(rows, -1)
    counts = (i % 1000).astype(np.int32)
    small = (counts % 101).astype(np.uint8)
    points = x[: n // 3 * 3].reshape(-1, 3)
    singles, flags = x.astype(np.float32), x > 0.5
    image, blocks = small.reshape(m.shape), x.reshape(rows // 5, 5, -1)
    return (x, y, m, m[0].copy(), singles, counts, small, flags, image, m.T, small.astype(np.int16), points,
            points[0].copy(), blocks[:, :-1, :-1], counts % 10 + 1 + x / 2**30, flags.reshape(m.shape), image.T,
            singles.reshape(m.shape).T, blocks.T, singles * (1 + 2j), small[::2], small.astype(float),
            x * (1 + 2j))


@functools.lru_cache(1)
def checksum(work):
    result = np.ravel(work()).real
    return np.sum(result * np.arange(1, result.size + 1, dtype=float))


@functools.lru_cache(1)
def work_of(n, source):
    return eval(source)(*operands_of(n))


for line in sys.stdin:
    n, calls, source = line.split(maxsplit=2)
    work, calls = work_of(int(n), source), int(calls)
    best, rounds, start = float("inf"), 0, clock()
    while rounds < ROUNDS or clock() - start < LEAST_SECONDS:
        before = clock()
        for _ in range(calls):
            work()
        best, rounds = min(best, clock() - before), rounds + 1
    print(best / calls, checksum(work), flush=True)

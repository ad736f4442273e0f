"""The loops of loops.lua for Numba or Taichi, whose languages are close enough to share one text.

The first two arguments are "numba" or "taichi" and "exact" or "fast"; run.lua describes the rest and the output.
With no more, it gives the first result of a process, and keeps compiled code in the system's own cache.
"""
import os
import sys
import time

import numpy as np

SYSTEM, FAST, ONLY_STARTS = sys.argv[1], sys.argv[2] == "fast", len(sys.argv) == 3
THREADS = int(os.environ.get("OMP_NUM_THREADS") or len(os.sched_getaffinity(0)))

if SYSTEM == "numba":
    from math import cos, exp, log, sin, sqrt

    import numba
    from numba import prange

    numba.set_num_threads(min(THREADS, numba.config.NUMBA_NUM_THREADS))
    kernel = numba.njit(parallel=True, fastmath=FAST, error_model="numpy", cache=ONLY_STARTS)
    helper = driver = numba.njit(fastmath=FAST, error_model="numpy")
    Array = f64 = float
    f32, i64 = np.float32, np.int64
    to_system = to_numpy = np.asarray

    @helper
    def unrolled(passes):
        return passes

else:
    import taichi as ti
    from taichi import cos, exp, f32, f64, i64, log, sin, sqrt
    from taichi import ndrange as prange
    from taichi import static as unrolled

    ti.init(ti.cpu, default_fp=f64, fast_math=FAST, cpu_max_num_threads=THREADS, offline_cache=ONLY_STARTS,
            log_level="error")
    kernel, helper, Array = ti.kernel, ti.func, ti.types.ndarray()

    def driver(function):
        return function

    def to_system(values):
        array = ti.ndarray({"float64": f64, "float32": f32, "int32": ti.i32}[values.dtype.name], values.shape)
        array.from_numpy(values)
        return array

    def to_numpy(array):
        return array.to_numpy()


@kernel
def mul(n: int, out: Array, a: Array):
    for i in prange(n):
        out[i] = 0.4 * a[i]


if ONLY_STARTS:
    result = to_system(np.zeros(16))
    mul(16, result, to_system(np.ones(16)))
    sys.exit(0 if result[15] == 0.4 else 1)


@kernel
def mandelbrot(n: int, out: Array):
    for cell in prange(n * n):
        cr, ci = -2 + 3 * (cell % n + 1) / n, -1.5 + 3 * (cell // n + 1) / n
        x, y, steps = 0.0, 0.0, 0
        while steps < 256 and x * x + y * y <= 4:
            x, y = x * x - y * y + cr, 2 * x * y + ci
            steps += 1
        out[cell] = steps


@kernel
def kepler(n: int, out: Array, a: Array, b: Array):
    for i in prange(n):
        mean, e, anomaly, change = 2 * np.pi * a[i], 0.9 * b[i], np.pi, 1.0
        while abs(change) >= 1e-12:
            change = (anomaly - e * sin(anomaly) - mean) / (1 - e * cos(anomaly))
            anomaly -= change
        out[i] = anomaly


@helper
def normal_cdf(d):
    k = 1 / (1 + 0.2316419 * abs(d))
    tail = 0.3989422804014327 * exp(-0.5 * d * d) * k * (
        0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))))
    return 1 - tail if d > 0 else tail


@kernel
def black_scholes(n: int, out: Array, a: Array, b: Array, c: Array):
    for i in prange(n):
        spot, strike, years = 5 + 25 * a[i], 1 + 99 * b[i], 0.25 + 9.75 * c[i]
        width = 0.3 * sqrt(years)
        d = (log(spot / strike) + (0.02 + 0.5 * 0.3 * 0.3) * years) / width
        out[i] = spot * normal_cdf(d) - strike * exp(-0.02 * years) * normal_cdf(d - width)


@kernel
def lorenz(n: int, out: Array, a: Array, b: Array, c: Array):
    for i in prange(n):
        x, y, z = a[i], b[i], c[i]
        for _ in range(500):
            x, y, z = x + 0.002 * (10 * (y - x)), y + 0.002 * (x * (28 - z) - y), z + 0.002 * (x * y - 8 / 3 * z)
        out[i] = z


@helper
def times(state, factor):
    return state * factor & ((i64(1) << 46) - 1)


@helper
def state_after(draws):
    state, factor, rest = i64(271828183), i64(1220703125), draws
    while rest > 0:
        if rest & 1:
            state = times(state, factor)
        factor, rest = times(factor, factor), rest >> 1
    return state


@helper
def draw(state):
    following = times(state, i64(1220703125))
    return following, following * 2.0 ** -46


@kernel
def nas_ep(n: int, out: Array):
    for batch in prange(n):
        state, sum_x, sum_y = state_after(1024 * i64(batch)), 0.0, 0.0
        for _ in range(512):
            state, u = draw(state)
            state, v = draw(state)
            x, y = 2 * u - 1, 2 * v - 1
            square = x * x + y * y
            if square <= 1:
                scale = sqrt(-2 * log(square) / square)
                ring = 12 * int(batch) + int(max(abs(x * scale), abs(y * scale)))
                out[ring] = out[ring] + 1
                sum_x, sum_y = sum_x + x * scale, sum_y + y * scale
        out[12 * batch + 10], out[12 * batch + 11] = sum_x, sum_y


@kernel
def n_body(n: int, out: Array, a: Array):
    for i in prange(n):
        x, y, z, ax, ay, az = a[4 * i], a[4 * i + 1], a[4 * i + 2], 0.0, 0.0, 0.0
        for j in range(n):
            dx, dy, dz = a[4 * j] - x, a[4 * j + 1] - y, a[4 * j + 2] - z
            square = dx * dx + dy * dy + dz * dz + 0.01
            pull = a[4 * j + 3] / (square * sqrt(square))
            ax, ay, az = ax + pull * dx, ay + pull * dy, az + pull * dz
        out[4 * i], out[4 * i + 1], out[4 * i + 2] = ax, ay, az


@kernel
def docking(n: int, out: Array, s: Array):
    for i in prange(n):
        sine, cosine, energy = sin(f32(6.0) * s[4 * i + 3]), cos(f32(6.0) * s[4 * i + 3]), f32(0.0)
        for atom in range(200, 216):
            x = cosine * s[4 * atom] - sine * s[4 * atom + 1] + s[4 * i]
            y = sine * s[4 * atom] + cosine * s[4 * atom + 1] + s[4 * i + 1]
            z = s[4 * atom + 2] + s[4 * i + 2]
            for k in range(200):
                dx, dy, dz = x - s[4 * k], y - s[4 * k + 1], z - s[4 * k + 2]
                gap, charge = sqrt(dx * dx + dy * dy + dz * dz) - f32(0.5), s[4 * atom + 3] * s[4 * k + 3]
                energy = energy + (charge - f32(38.0) * gap if gap < 0 else charge * max(f32(1.0) - gap, f32(0.0)))
        out[i] = energy


@kernel
def transport(n: int, out: Array, a: Array, b: Array):
    for i in prange(n):
        state, depth, direction, energy = state_after(4096 * i64(i)), 0.0, 1.0, 0.999
        while depth >= 0 and depth < 20:
            group = int(energy * 1024)
            state, chance = draw(state)
            depth = depth - direction * log(chance) / (0.5 + a[group])
            state, chance = draw(state)
            if chance < 0.1 * b[group]:
                break
            state, chance = draw(state)
            direction, energy = 1.6 * chance - 0.6, energy * (0.8 + 0.2 * chance)
        out[i] = depth


@kernel
def hllc(n: int, out: Array, a: Array, b: Array, c: Array):
    for i in prange(n - 1):
        dl, ul, pl, dr, ur, pr = 0.5 + a[i], 6 * b[i] - 3, 0.5 + c[i], 0.5 + a[i + 1], 6 * b[i + 1] - 3, 0.5 + c[i + 1]
        cl, cr = sqrt(1.4 * pl / dl), sqrt(1.4 * pr / dr)
        slow, fast = min(ul - cl, ur - cr), max(ul + cl, ur + cr)
        left, right = dl * (slow - ul), dr * (fast - ur)
        contact = (pr - pl + left * ul - right * ur) / (left - right)
        d, u, pressure, wave, mass = dr, ur, pr, fast, right
        if (slow >= 0) | ((fast > 0) & (contact >= 0)):
            d, u, pressure, wave, mass = dl, ul, pl, slow, left
        energy, density = pressure / 0.4 + 0.5 * d * u * u, mass / (wave - contact)
        star = density * (energy / d + (contact - u) * (contact + pressure / mass))
        jump = 0.0 if (slow >= 0) | (fast <= 0) else wave
        out[i] = d * u + jump * (density - d)
        out[n + i] = d * u * u + pressure + jump * (density * contact - d * u)
        out[2 * n + i] = (energy + pressure) * u + jump * (star - energy)


@helper
def shifted(bits, by):
    return bits >> by & ((i64(1) << 64 - by) - 1)


@kernel
def hash_search(n: int, out: Array):
    found = i64(0)
    for i in prange(n):
        bits = i64(i) + 1
        for _ in unrolled(range(4)):
            bits = (bits ^ shifted(bits, 30)) * i64(0x3F58476D1CE4E5B9)
            bits = (bits ^ shifted(bits, 27)) * i64(0x14D049BB133111EB)
        found += i64(i) + 1 if bits >> 54 == 0 else i64(0)
    out[0] = found


@kernel
def copy(n: int, out: Array, a: Array):
    for i in prange(n):
        out[i] = a[i]


@kernel
def add(n: int, out: Array, a: Array, b: Array):
    for i in prange(n):
        out[i] = a[i] + b[i]


@kernel
def triad(n: int, out: Array, a: Array, b: Array):
    for i in prange(n):
        out[i] = a[i] + 0.4 * b[i]


@kernel
def dot(n: int, out: Array, a: Array, b: Array):
    total = 0.0
    for i in prange(n):
        total += a[i] * b[i]
    out[0] = total


@kernel
def heat(n: int, out: Array, u: Array):
    for i in prange(n - 2):
        for j in range(n - 2):
            out[i + 1, j + 1] = u[i + 1, j + 1] + 0.2 * (
                u[i, j + 1] + u[i + 2, j + 1] + u[i + 1, j] + u[i + 1, j + 2] - 4 * u[i + 1, j + 1])


@kernel
def heat_3d(n: int, out: Array, u: Array):
    for row in prange((n - 2) * (n - 2)):
        i, j = int(row) // (n - 2) + 1, int(row) % (n - 2) + 1
        for k in range(n - 2):
            out[i, j, k + 1] = 0.4 * u[i, j, k + 1] + 0.1 * (
                u[i - 1, j, k + 1] + u[i + 1, j, k + 1] + u[i, j - 1, k + 1] + u[i, j + 1, k + 1] + u[i, j, k]
                + u[i, j, k + 2])


EX, EY = (0, 1, 0, -1, 0, 1, -1, -1, 1), (0, 0, 1, 0, -1, 1, 1, -1, -1)
WEIGHTS = (4 / 9,) + (1 / 9,) * 4 + (1 / 36,) * 4


@kernel
def boltzmann(n: int, after: Array, before: Array):
    for i in prange(n - 2):
        for j in range(n - 2):
            density, ux, uy = 0.0, 0.0, 0.0
            for q in unrolled(range(9)):
                f = before[q, i + 1 - EY[q], j + 1 - EX[q]]
                density, ux, uy = density + f, ux + EX[q] * f, uy + EY[q] * f
            ux, uy = ux / density, uy / density
            for q in unrolled(range(9)):
                f, along = before[q, i + 1 - EY[q], j + 1 - EX[q]], EX[q] * ux + EY[q] * uy
                settled = WEIGHTS[q] * density * (1 + 3 * along + 4.5 * along * along - 1.5 * (ux * ux + uy * uy))
                after[q, i + 1, j + 1] = f + 1.2 * (settled - f)


@kernel
def start_cg(n: int, x: Array, b: Array, r: Array, p: Array) -> f64:
    square = 0.0
    for i in prange(n):
        x[i], r[i], p[i] = 0.0, b[i], b[i]
        square += b[i] * b[i]
    return square


@kernel
def step_cg(n: int, previous: f64, x: Array, starts: Array, columns: Array, values: Array, r: Array, p: Array,
            q: Array) -> f64:
    curvature, square = 0.0, 0.0
    for i in prange(n):
        total = 0.0
        for k in range(starts[i], starts[i + 1]):
            total = total + values[k] * p[columns[k]]
        q[i] = total
        curvature += p[i] * total
    alpha = previous / curvature
    for i in prange(n):
        x[i], r[i] = x[i] + alpha * p[i], r[i] - alpha * q[i]
        square += r[i] * r[i]
    beta = square / previous
    for i in prange(n):
        p[i] = r[i] + beta * p[i]
    return square


@driver
def sparse_cg(n, x, b, starts, columns, values, r, p, q):
    square = start_cg(n, x, b, r, p)
    for _ in range(4):
        square = step_cg(n, square, x, starts, columns, values, r, p, q)


@kernel
def transpose(n: int, out: Array, a: Array):
    for i in prange(n):
        for j in range(n):
            out[i, j] = a[j, i]


@kernel
def gather(n: int, out: Array, a: Array, places: Array):
    for i in prange(n):
        out[i] = a[places[i]]


@kernel
def scatter(n: int, out: Array, a: Array, places: Array):
    for i in prange(n):
        out[places[i]] = a[i]


@kernel
def particles(n: int, out: Array):
    for i in prange(n):
        out[6 * i + 5] = out[6 * i + 5] - 9.81 * 0.01
        for k in unrolled(range(3)):
            out[6 * i + k] = out[6 * i + k] + 0.01 * out[6 * i + k + 3]


@kernel
def rows_of_3(n: int, out: Array, a: Array):
    for i in prange(3 * n):
        out[i] = out[i] + 0.01 * a[i]


@kernel
def stepped(n: int, out: Array, a: Array):
    for i in prange((n - 1) // 2):
        out[2 * i + 1] = 0.5 * (a[2 * i] + a[2 * i + 2])


@kernel
def time_step(n: int, new: Array, u: Array):
    for i in prange(n - 2):
        new[i + 1] = u[i + 1] + 0.25 * (u[i] - 2 * u[i + 1] + u[i + 2])


@driver
def time_steps(n, out, a):
    for _ in range(50):
        time_step(n, a, out)
        time_step(n, out, a)


if SYSTEM == "numba":  # It has no atomics on the CPU, and Taichi has no scan there.
    @kernel
    def scatter_add(n, out, a, places):
        copies = np.zeros((THREADS, n // 16 + 1))
        for thread in prange(THREADS):
            for i in range(n * thread // THREADS, n * (thread + 1) // THREADS):
                copies[thread, places[i] >> 4] += a[i]
        for thread in range(THREADS):
            out[:n // 16 + 1] += copies[thread]

    @driver
    def scan(n, out, a):
        total = 0.0
        for i in range(n):
            total += a[i]
            out[i] = total
else:
    @kernel
    def scatter_add(n: int, out: Array, a: Array, places: Array):
        for i in prange(n):
            out[places[i] >> 4] += a[i]


def spread(count, stream):
    return np.resize(np.arange(1, 10008) * (7919 + 104 * stream) % 10007 / 10007, count)


def arrays_for(name, n, count, inputs):
    arrays = [spread(count, 1) if "o" in inputs else np.zeros(count)]
    arrays += [spread(count, stream + 1) for stream, letter in enumerate("abc") if letter in inputs]
    if "s" in inputs:
        arrays.append(spread(count, 1).astype(np.float32))
    if "p" in inputs:
        arrays.append((np.arange(n) ** 2 % n * np.arange(n) % n).astype(np.int32))
    if "m" in inputs:
        bands = np.array([-1009, -31, -1, 0, 1, 31, 1009])
        arrays += [np.arange(0, 7 * n + 1, 7, np.int32), ((np.arange(n)[:, None] + bands) % n).astype(np.int32).ravel(),
                   np.tile(np.where(bands, -1, 6.5), n), np.zeros(n), np.zeros(n), np.zeros(n)]
    shape = {"heat": (n, n), "transpose": (n, n), "heat_3d": (n, n, n), "boltzmann": (9, n, n)}.get(name, -1)
    return [to_system(array.reshape(shape)) for array in arrays]


def least_seconds(run, arguments, duration, now=time.process_time if THREADS == 1 else time.perf_counter):
    best, rounds, calls, start = float("inf"), 0, 1, now()
    while rounds < 3 or now() - start < duration:
        before = now()
        for _ in range(calls):
            run(*arguments)
        seconds = now() - before
        if seconds < 5e-4:
            calls *= 2
        else:
            best, rounds = min(best, seconds / calls), rounds + 1
    return best


def checksum_of(values):
    flat = np.abs(values).ravel()
    return sum((1 + k) * flat[k::7].sum() for k in range(7))


def measure(name, n, count, inputs):
    run, arguments = globals()[name], [n] + arrays_for(name, n, count, inputs)
    run(*arguments)
    checksum = checksum_of(to_numpy(arguments[1]))
    print(name, n, least_seconds(run, arguments, float(sys.argv[3])), checksum, flush=True)


for row in zip(*[iter(sys.argv[4:])] * 4):
    if row[0] in globals():
        measure(row[0], int(row[1]), int(row[2]), row[3])

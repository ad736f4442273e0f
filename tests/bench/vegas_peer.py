"""The Gaussian of vegas.lua by the vegas package, with the arguments and the output of vegas_peer.c."""
import sys
import time

import numpy as np
import vegas

each, warmup, iterations, rtol = map(float, sys.argv[1:])
calls = 0


@vegas.rbatchintegrand
def gaussian(x):
    global calls
    calls += x.shape[1]
    offset = x - 0.5
    return (100 / np.pi) ** 2 * np.exp(-100 * np.einsum("ij,ij->j", offset, offset))


start = time.perf_counter()
integrator = vegas.Integrator(4 * [[0, 1]], neval=int(each))
integrator(gaussian, nitn=int(warmup))
result = integrator(gaussian, nitn=int(iterations), rtol=rtol)
print(result.mean, result.sdev, calls, time.perf_counter() - start)

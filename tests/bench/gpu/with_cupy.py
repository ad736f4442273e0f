"""The rows that CuPy's array operations can say, fused where they work element by element."""
import cupy
from cupyx.scipy.sparse import csr_matrix

synchronize, download = cupy.cuda.runtime.deviceSynchronize, cupy.asnumpy


def upload(name, arrays):
    arrays = [cupy.asarray(array) for array in arrays]
    if name != "sparse_cg":
        return arrays
    x, b, starts, columns, values = arrays[:5]
    return [x, b, csr_matrix((values, columns, starts), shape=(len(x), len(x)))]


def normal_cdf(d):
    k = 1 / (1 + 0.2316419 * cupy.abs(d))
    series = 0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429)))
    tail = 0.3989422804014327 * cupy.exp(-0.5 * d * d) * k * series
    return cupy.where(d > 0, 1 - tail, tail)


@cupy.fuse()
def price(out, a, b, c):
    spot, strike, years = 5 + 25 * a, 1 + 99 * b, 0.25 + 9.75 * c
    width = 0.3 * cupy.sqrt(years)
    d = (cupy.log(spot / strike) + (0.02 + 0.5 * 0.3 * 0.3) * years) / width
    out[...] = spot * normal_cdf(d) - strike * cupy.exp(-0.02 * years) * normal_cdf(d - width)


def elementwise(parameters, expression, name):
    return cupy.ElementwiseKernel(", ".join("float64 " + word for word in parameters.split()), "float64 out",
                                  "out = " + expression, name)


axpy = elementwise("y alpha x", "y + alpha * x", "axpy")
middle = elementwise("l r", "0.5 * (l + r)", "middle")
three_points = elementwise("l u r", "u + 0.25 * (l - 2 * u + r)", "three_points")
five_points = elementwise("u a b c d", "u + 0.2 * (a + b + c + d - 4 * u)", "five_points")
seven_points = elementwise("u a b c d e f", "0.4 * u + 0.1 * (a + b + c + d + e + f)", "seven_points")
LOW, MID, HIGH = slice(0, -2), slice(1, -1), slice(2, None)


def black_scholes(n, out, a, b, c):
    price(out, a, b, c)


def copy(n, out, a):
    cupy.copyto(out, a)


def mul(n, out, a):
    cupy.multiply(a, 0.4, out)


def add(n, out, a, b):
    cupy.add(a, b, out)


def triad(n, out, a, b):
    axpy(a, 0.4, b, out)


def dot(n, out, a, b):
    cupy.dot(a, b, out[0, ...]).item()


def heat(n, out, u):
    five_points(u[MID, MID], u[LOW, MID], u[HIGH, MID], u[MID, LOW], u[MID, HIGH], out[MID, MID])


def heat_3d(n, out, u):
    seven_points(u[MID, MID, MID], u[LOW, MID, MID], u[HIGH, MID, MID], u[MID, LOW, MID], u[MID, HIGH, MID],
                 u[MID, MID, LOW], u[MID, MID, HIGH], out[MID, MID, MID])


def sparse_cg(n, x, b, matrix):
    x.fill(0)
    r, p, square = b.copy(), b.copy(), b @ b
    for _ in range(4):
        q = matrix @ p
        alpha, previous = square / (p @ q), square
        axpy(x, alpha, p, x)
        axpy(r, -alpha, q, r)
        square = r @ r
        axpy(r, square.item() / previous, p, p)  # A solver looks at each residual.


def transpose(n, out, a):
    cupy.copyto(out, a.T)


def gather(n, out, a, places):
    cupy.take(a, places, out=out)


def scatter(n, out, a, places):
    out[places] = a


def scatter_add(n, out, a, places):
    cupy.add.at(out, places >> 4, a)


def rows_of_3(n, out, a):
    axpy(out, 0.01, a, out)


def stepped(n, out, a):
    middle(a[:-2:2], a[2::2], out[1:-1:2])


def scan(n, out, a):
    cupy.cumsum(a, out=out)[-1].item()


def time_steps(n, u, new):
    for _ in range(100):
        three_points(u[LOW], u[MID], u[HIGH], new[MID])
        u, new = new, u

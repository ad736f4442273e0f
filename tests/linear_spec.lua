-- xpu.dot, norm, axpy and matmul, with a BLAS and without one.
local xpu = require("xpu")
local samples = require("tests.samples")
local support = require("tests.support")
local array, complex, range, refuses = xpu.array, xpu.complex, xpu.range, samples.refuses

describe("vectors", function()
  it("have a dot product that conjugates its first argument", function()
    assert.equal(32, xpu.dot(array({ 1, 2, 3 }), array({ 4, 5, 6 }, "i8")))
    assert.equal(0, xpu.dot(xpu.zeros(0), xpu.zeros(0)))
    local z = array({ complex(1, 2), complex(0, 1) })
    assert.is_true(xpu.dot(z, array({ complex(3, 0), complex(1, 0) })) == complex(3, -7))
    refuses(function() return xpu.dot(z, xpu.zeros(1)) end, "c128%[2%] and f64%[1%]")
  end)

  it("of singles have the dot product of their doubles", function()
    local x, y = array({ 1 + 2 ^ -23, 2 ^ 100, 1 }, "f32"), array({ 1 + 2 ^ -23, 2 ^ -100, -2 }, "f32")
    assert.equal(2 ^ -22 + 2 ^ -46, xpu.dot(x, y))
    refuses(function() return xpu.dot(x, xpu.zeros(1, "f32")) end, "f32%[3%] and f32%[1%]")
  end)

  it("of complex singles have the products of their doubles", function()
    local z = xpu.map(function(x) return complex(1 + x, math.sin(40 * x)) end, xpu.linspace(0, 1, 203, "f32"))
    local w, wide = z:slice(range(203, 1, -1)):clone(), z:astype("c128")
    assert.equal("c64", z.type)
    assert.same((wide * w):astype("c64"):totable(), (z * w):totable())
    assert.equal(0, xpu.dot(z, z).im)
    assert.near(0, (xpu.dot(z, w) - xpu.dot(wide, w)):abs(), 1e-12)
  end)

  it("have a norm at any scale", function()
    for _, scale in ipairs({ 1, 1e200, 1e-200, 3e307, 2.0 ^ -1074, 0 }) do
      samples.assert_close(5 * scale, xpu.norm(array({ { 3 * scale }, { -4 * scale } })))
    end
    samples.assert_close(5e200, xpu.norm(array({ complex(3e200, 4e200) })))
    assert.equal(2.0 ^ 62, xpu.norm(array({ 1 << 62 }, "i64")))
    assert.equal(math.huge, xpu.norm(array({ 1, -math.huge })))
    local nan = xpu.norm(array({ 1, 0 / 0 }))
    assert.is_true(nan ~= nan)
  end)

  it("take axpy in place, also where they overlap", function()
    local y = array({ 1, 2, 3, 4 })
    assert.is_true(rawequal(y, xpu.axpy(0.5, array({ 2, 4, 6, 8 }), y)))
    xpu.axpy(10.0, y:slice(3), y:slice(range(2, 4)))
    assert.same({ 2, 24, 46, 68 }, y:totable())
    refuses(function() return xpu.axpy(2, xpu.zeros(1), y) end, "f64%[1%] and f64%[4%]")
    refuses(function() return xpu.axpy(2, y, xpu.zeros(4, "i32")) end, "f64%[4%] to i32%[4%]")
    refuses(function() return xpu.axpy(y, y, 2) end, "a number first")
  end)
end)

describe("xpu.matmul", function()
  local function assert_product(a, b, element)
    local product, depth = xpu.matmul(a, b), #b
    assert.equal(element or a.type, product.type)
    assert.same({ #a, b.shape[2] }, product.shape)
    for i = 1, #a do
      for j = 1, b.shape[2] do
        local total = 0
        for k = 1, depth do total = total + a[i][k] * b[k][j] end
        assert.is_true(total == product[i][j], ("element (%d, %d)"):format(i, j))
      end
    end
  end

  it("multiplies each type", function()
    for _, element in ipairs({ "f64", "f32" }) do
      assert_product(samples.array({ 5, 7 }, element), samples.array({ 7, 3 }, element))
    end
    for _, element in ipairs({ "c128", "c64" }) do
      local a = samples.array({ 2, 3 }, element)
      a[1][2] = complex(1, -2)
      assert_product(a, a:transpose())
      assert_product(a:slice(1), a:transpose())
    end
    assert_product(samples.array({ 67, 70 }, "i8"), samples.array({ 70, 9 }, "i8"), "i64")
    assert_product(samples.array({ 67, 3 }, "i8"), samples.array({ 3, 9 }, "i8"), "i64")
    assert_product(samples.array({ 2, 3 }, "i32"), samples.array({ 3, 2 }, "f32"), "f64")
  end)

  it("takes views of any layout on either side", function()
    local m = samples.array({ 8, 8 })
    local views = { m:slice(4, 4), m:slice(4, 4):transpose(), m:slice(range(1, 8, 2), range(2, 8, 2)),
      m:slice(range(4, 1, -1), 4) }
    for _, a in ipairs(views) do
      for _, b in ipairs(views) do
        assert_product(a, b)
        assert_product(a:slice(1), b)
        assert_product(a, b:slice(nil, 1))
        assert_product(a:slice(nil, 1), b:slice(1))
      end
    end
  end)

  it("takes vectors and empty matrices, and keeps the outer bounds", function()
    local m, across = array({ { 1, 2, 3 }, { 4, 5, 6 } }), array({ { 1, 0 }, { 10, 0 }, { 100, 0 } }):transpose()[1]
    assert.same({ 321, 654 }, xpu.matmul(m, across):totable())
    assert.same({ 41, 52, 63 }, xpu.matmul(across:slice(2), m):totable())
    assert.same({ 321, 654 }, xpu.matmul(m:astype("i8"), across:astype("i8")):totable())
    assert.equal(10101, xpu.matmul(across, across))
    assert.same({ { 0 }, { 0 } }, xpu.matmul(xpu.ones(2, 0), xpu.ones(0, 1)):totable())
    assert.equal(9, xpu.matmul(xpu.ones(range(0, 1), range(5, 6)), m)[0][3])
  end)

  it("waits for queued work", function()
    local m = xpu.zeros(40, 40)
    xpu.parallel_for({ m.shape, queue = xpu.queue() }, function(i, j) m[i][j] = 2 end)
    assert.equal(160, xpu.matmul(m, m)[40][40])
  end)

  it("goes to the maker's BLAS on a GPU #standin", function()
    local m, before = xpu.ones(3, 3), xpu.stats().launches
    assert.same({ 3, before }, { xpu.matmul(m, m)[3][3], xpu.stats().launches })
  end)

  it("shows both shapes in errors", function()
    local m = xpu.zeros(2, 3)
    refuses(function() return xpu.matmul(m, m) end, "f64%[2%]%[3%] by f64%[2%]%[3%]", "3 and 2")
    refuses(function() return xpu.matmul(m, xpu.zeros(3, 1, 1)) end, "matrices or vectors")
    refuses(function() return xpu.matmul(m, 2) end, "needs an array, but got 2")
  end)
end)

describe("BLAS on the CPU #once", function()
  local program = [[local a = xpu.array({ { 1, 2 }, { 3, 4 } })
    print(xpu.matmul(a, a)[2][1], xpu.stats().launches)]]

  local function has_openblas()
    return select(2, support.start({ "sh", "-c", "echo '#include <openblas_config.h>' | ${CC:-cc} -E -" })()) == 0
  end

  it("is declared as its header has it, and does the work", function()
    if not has_openblas() then
      assert.is_nil(os.getenv("CI"))
      return pending("OpenBLAS and its headers are not installed")
    end
    support.command({ "sh", "-c", "${CC:-cc} -Isrc -fsyntax-only tests/blas_declarations.c" })
    assert.equal("15.0\t0", support.output(program, { env = { XPU_BLAS = false } }))
  end)

  it("gives way to a kernel, but not if the user named a library", function()
    assert.equal("15.0\t1", support.output(program, { env = { XPU_BLAS = "none" } }))
    assert.equal("c64\t-40.0+0.0i", support.output([[local z = xpu.full(xpu.complex(0, 1), 40, 40, "c64")
      print(xpu.matmul(z, z).type, xpu.matmul(z, z)[40][33])]], { env = { XPU_BLAS = "none" } }))
    support.matches(support.run(program, { env = { XPU_BLAS = "libm.so.6" } }), ":2: XPU_BLAS must be", "cblas_sgemm")
  end)
end)

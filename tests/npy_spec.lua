local support = require("tests.support")
local xpu = require("xpu")

local function find_numpy()
  for _, python in ipairs({ "python3", "/usr/bin/python3" }) do
    if select(2, support.start({ python, "-c", "import numpy" })()) == 0 then return python end
  end
end

local TYPES = { f64 = "f8", f32 = "f4", i64 = "i8", i32 = "i4", i16 = "i2", i8 = "i1", u32 = "u4", u16 = "u2",
  u8 = "u1", bool = "b1", c128 = "c16", c64 = "c8" }

local Vec = xpu.struct({ { x = "f32" }, { on = "bool" } }, { double = function(v) return 2 * v.x end })
local Body = xpu.struct({ { id = "i8" }, { mass = "f64" }, { path = { Vec, 2 } }, { grid = { "i16", 2, 3 } },
  { z = "c64" } })
local function body(i)
  return Body({ id = -i, mass = i + 0.5, path = { { x = i, on = true }, { x = -i } },
    grid = { { 1, 2, 3 }, { 4, 5, 300 * i } }, z = xpu.complex(i, -1) })
end
local BODIES = [=[
def bodies(order, align):
    vec = np.dtype([('x', order + 'f4'), ('on', '?')], align=align)
    body = np.dtype([('id', 'i1'), ('mass', order + 'f8'), ('path', vec, 2), ('grid', order + 'i2', (2, 3)),
                     ('z', order + 'c8')], align=align)
    return np.array([(-i, i + .5, [(i, True), (-i, False)], [[1, 2, 3], [4, 5, 300 * i]], i - 1j)
                     for i in (1, 2, 3)], body)
]=]

-- What `sample` holds, as NumPy makes it.
local SAMPLE = [[
def sample(code):
    n = np.arange(24).reshape(2, 3, 4)
    values = {'b': n % 3 == 0, 'u': n * 11, 'i': n * 11 - 128, 'f': n / 4 - 1, 'c': n + 0.5j}.get(code[1])
    return values.astype(code)
]]
local function sample(name)
  local array = xpu.zeros(24, name)
  for n = 0, 23 do
    local values = { b = n % 3 == 0, u = n * 11, i = n * 11 - 128, f = n / 4 - 1, c = xpu.complex(n, 0.5) }
    array[n + 1] = values[name:sub(1, 1)]
  end
  return array:reshape(2, 3, 4)
end

local function assert_same(expected, actual)
  assert.are.equal(expected.type, actual.type)
  assert.are.same(expected.shape, actual.shape)
  assert.are.same(expected:totable(), actual:totable())
end

describe(".npy files", function()
  local folder, python
  local function path(name) return folder.path .. "/" .. name end
  local function listing() return support.command({ "ls", "-A", folder.path }) end

  local function numpy(source)
    if not python then pending("NumPy is not installed") end
    support.command({ python, "-W", "ignore", "-c", "import numpy as np\n" .. source }, { directory = folder.path })
  end

  setup(function() python = find_numpy() end)
  before_each(function() folder = support.temp_dir() end)
  after_each(function() local _ <close> = folder end)

  it("that NumPy wrote load, for every type, version, byte order and axis order", function()
    numpy(SAMPLE .. [[
for code in 'f8 f4 i8 i4 i2 i1 u4 u2 u1 b1 c16 c8'.split():
    for version, order, axes in (1, '<', 'C'), (2, '>', 'C'), (3, '<', 'F'), (1, '>', 'F'):
        with open(f'{code}{version}{axes}', 'wb') as file:
            np.lib.format.write_array(file, np.array(sample(order + code), order=axes), (version, 0))]])
    for name, code in pairs(TYPES) do
      for _, variant in ipairs({ "1C", "2C", "3F", "1F" }) do
        local array = xpu.load(path(code .. variant))
        assert.are.equal(xpu.device(), array.device)
        assert_same(sample(name):reshape(24), array:reshape(24))
        assert.are.same({ 2, 3, 4 }, array.shape)
      end
    end
  end)

  it("are read by NumPy, for every type and for views", function()
    for name, code in pairs(TYPES) do xpu.save(path(code), sample(name)) end
    xpu.save(path("view"), sample("i32"):slice(nil, xpu.range(3, 1, -2)):transpose())
    xpu.save(path("ghosts"), xpu.ones(xpu.range(0, 2)))
    numpy(SAMPLE .. [[
for code in 'f8 f4 i8 i4 i2 i1 u4 u2 u1 b1 c16 c8'.split():
    array = np.load(code, mmap_mode='r')
    assert array.dtype == code and array.offset % 64 == 0 and np.array_equal(array, sample('=' + code)), code
assert np.array_equal(np.load('view'), sample('=i4')[:, ::-2].T)
assert np.load('ghosts').tolist() == [1, 1, 1] ]])
  end)

  it("hold structs, packed or aligned", function()
    local bodies = xpu.array({ body(1), body(2), body(3) })
    xpu.save(path("ours"), bodies)
    numpy(BODIES .. [[
ours = np.load('ours')
assert ours.dtype == bodies('=', False).dtype and np.array_equal(ours, bodies('=', False))
np.save('packed', bodies('>', False)); np.save('aligned', bodies('<', True))
np.save('some', bodies('<', True)[['mass', 'z'] ])
np.save('nested', np.arange(6, dtype='i4').view([('a', ('i4', (2,)), (3,))]))]])
    assert.are.same({ { a = { { 0, 1 }, { 2, 3 }, { 4, 5 } } } }, xpu.load(path("nested.npy")):totable())
    for _, name in ipairs({ "ours", "packed.npy", "aligned.npy" }) do
      assert_same(bodies, xpu.load(path(name), Body))
      assert.are.same(bodies:totable(), xpu.load(path(name)):totable())
    end
    assert.are.equal(-6, xpu.load(path("ours"), Body)[3].path[2]:double())
    assert.are.same({ 1.5, 2.5, 3.5 }, xpu.load(path("some.npy")):field("mass"):totable())
    support.fails(function() xpu.load(path("ours"), Vec) end,
      "holds { 'id' = i8, .* but { 'x' = f32, 'on' = bool } was")
  end)

  it("keep any field name, and long headers #once", function()
    local names, wide = { "é", "質量", "it's \"a\\b\"\n" }, {}
    local Named = xpu.struct({ { [names[1]] = "u8" }, { [names[2]] = "u8" }, { [names[3]] = "u8" } })
    xpu.save(path("names"), xpu.zeros(1, Named))
    for k = 1, 700 do wide[k] = { [("x"):rep(100) .. k] = "u8" } end
    xpu.save(path("wide"), xpu.zeros(2, xpu.struct(wide)))
    numpy([[
assert np.load('names').dtype.names == ('\xe9', '\u8cea\u91cf', 'it\'s "a\\b"\n')
np.save('latin', np.ones(1, [('\xe9', 'u1'), (('title', 'it\'s "a\\b"\n'), 'u1')]))
np.save('unicode', np.ones(1, [('\u8cea\u91cf', 'u1')]))
with open('wide', 'rb') as file: assert np.lib.format.read_magic(file) == (2, 0)
assert len(np.load('wide', allow_pickle=True).dtype) == 700]])
    assert.are.same({ { [names[1]] = 1, [names[3]] = 1 } }, xpu.load(path("latin.npy")):totable())
    assert.are.same({ { [names[2]] = 1 } }, xpu.load(path("unicode.npy")):totable())
    assert.are.equal(700, xpu.load(path("wide")).type.size)
  end)

  it("hold empty arrays, single values and special floats", function()
    xpu.save(path("empty"), xpu.zeros(3, 0, 2, "i16"))
    xpu.save(path("special"), xpu.array({ 0 / 0, -math.huge, -0.0, 0x1p-1074 }))
    numpy([[
assert np.load('empty').shape == (3, 0, 2)
np.save('empty', np.zeros((0, 5), order='F')); np.save('single', 2.5); np.save('special', np.load('special'))
np.save('truths', np.array([0, 1, 255], 'u1').view('?'))]])
    assert.are.same({ 0, 5 }, xpu.load(path("empty.npy")).shape)
    assert.are.same({ 2.5 }, xpu.load(path("single.npy")):totable())
    assert.are.same({ 0, 1, 1 }, xpu.load(path("truths.npy"), "u8"):totable())
    local special = xpu.load(path("special.npy"))
    assert.is_true(special[1] ~= special[1])
    assert.are.same({ -math.huge, -math.huge, 0x1p-1074 }, { special[2], 1 / special[3], special[4] })
  end)

  it("move large views in pieces", function()
    local n = 2 * 300001
    xpu.save(path("rows"), xpu.linspace(1, n, n):reshape(2, n // 2))
    xpu.save(path("columns"), xpu.load(path("rows"), { device = "cpu" }):transpose())
    numpy([[
expected = np.arange(1, 600003).reshape(2, -1)
assert np.array_equal(np.load('rows'), expected) and np.array_equal(np.load('columns'), expected.T)]])
  end)

  it("of unsupported types are refused by name #once", function()
    numpy([[
for name, array in dict(text=np.array(['a']), objects=np.array([{}]), half=np.ones(1, 'f2'), wide=np.ones(1, 'u8'),
                        dates=np.zeros(1, 'M8[s]'), field=np.zeros(1, [('a', 'S3')]), deep=np.ones((1,) * 9)).items():
    np.save(name, array)
np.savez('archive', a=np.ones(1))]])
    for name, cause in pairs({ text = "U1' %(text%)", objects = "Python objects", half = "f2' %(floats",
      wide = "u8' %(int", dates = "dates", field = "byte strings", deep = "9 dimensions" }) do
      support.fails(function() xpu.load(path(name .. ".npy")) end, "^[^:]*npy_spec.lua:%d+: cannot load '", cause)
    end
    support.fails(function() xpu.load(path("archive.npz")) end, "zip archive")
  end)

  describe("that are damaged #once", function()
    local function refused(bytes, ...)
      support.write(path("bad"), bytes)
      collectgarbage()
      local before = xpu.stats().bytes_in_use
      support.fails(function() xpu.load(path("bad")) end, "^[^:]*npy_spec.lua:%d+: cannot load '[^:]*': [^/]*$", ...)
      assert.is_true(xpu.stats().bytes_in_use <= before)
    end
    local function file(descr, shape, order)
      local header = ("{'descr': %s, 'fortran_order': %s, 'shape': %s}"):format(descr, order or "False", shape)
      return "\x93NUMPY\2\0" .. string.pack("<s4", header) .. ("\0"):rep(8)
    end

    it("are refused wherever they are cut short", function()
      xpu.save(path("whole"), xpu.ones(2))
      local bytes = support.read(path("whole"))
      refused("", "empty")
      for length = 1, #bytes - 1 do refused(bytes:sub(1, length), "truncated") end
    end)

    it("are refused with the cause, before any array is made", function()
      refused("1,2,3\n", "not a .npy file")
      refused("\x93NUMPY\4\0", "version is 4.0")
      refused("\x93NUMPY\2\0\255\255\255\255", "claims 4294967295 bytes")
      refused(file("'<f8'", "(100000000,)"), "needs 800000000 bytes of data, but it has 8")
      refused(file("'<f8'", "(4294967296, 4294967296)"), "truncated")
      refused(file("'<f8'", "(0, 4294967296, 4294967296, 4294967296)"), "too large")
      refused(file("'<f8'", "(-1,)"), "impossible extent")
      refused(file("'<f8'", "(99999999999999999999,)"), "impossible extent")
      refused(file("'<f8'", "1"), "not a tuple")
      refused(file("'<f8'", "(1,)", "0"), "neither True nor False")
      refused(file("'<f8", "(1,)"), "not a valid Python literal")
      refused(file("os.exit()", "(1,)"), "not a valid Python literal")
      refused(file(("["):rep(100000), "(1,)"), "nested too deeply")
      refused(file("[]", "(1,)"), "no fields")
      refused(file("[('a',)]", "(1,)"), "describes an element type wrongly")
      refused(file("[('a', 'u1'), ('a', 'u1')]", "(1,)"), "two fields named")
      refused(file("[('a', '<f8', (4294967296, 4294967296))]", "(0,)"), "larger than 1 GiB")
      refused("\x93NUMPY\1\0\2\0{}", "no 'descr'")
    end)

    it("or missing are named in the error", function()
      support.fails(function() xpu.load(path("none")) end, "cannot load '.*/none': No such file")
      support.fails(function() xpu.load(folder.path) end, "Is a directory")
      support.fails(function() xpu.save(path("none/a"), xpu.ones(1)) end, "cannot save '.*/none/a': No such file")
      support.fails(function() xpu.save(folder.path, xpu.ones(1)) end, "Is a directory")
      support.fails(function() xpu.save(xpu.ones(1), path("a")) end, "takes a path first")
      support.fails(function() xpu.save(path("a\0b"), xpu.ones(1)) end, "zero bytes")
      support.fails(function() xpu.save(path("a"), { 1 }) end, "needs an array")
      assert.are.equal("", listing())
    end)
  end)

  it("stay whole when saving over them fails #once", function()
    xpu.save(path("a"), sample("f64"))
    local freed = xpu.ones(1)
    freed:free()
    support.fails(function() xpu.save(path("a"), freed) end, "freed")
    local output = support.command({ "sh", "-c", 'trap "" XFSZ; ulimit -f 64; exec "$@"', "sh", support.lua, "-e",
      ('local xpu = require("xpu") print(pcall(xpu.save, %q, xpu.ones(1e5, { device = "cpu" })))'):format(path("a")) })
    support.matches(output, "^false.*File too large")
    assert_same(sample("f64"), xpu.load(path("a")))
    assert.are.equal("a\n", listing())
  end)

  it("keep their permissions and links, and a pipe is written directly #once", function()
    support.command({ "sh", "-c", "ln -s a link && mkfifo pipe" }, { directory = folder.path })
    xpu.save(path("link"), xpu.zeros(1))
    support.command({ "chmod", "660", path("a") })
    xpu.save(path("link"), xpu.ones(1))
    assert.are.equal(1, xpu.load(path("a"))[1])
    assert.are.equal("660\n", support.command({ "stat", "-c", "%a", path("a") }))
    local reader = support.start({ "cat", path("pipe") })
    xpu.save(path("pipe"), xpu.ones(1))
    assert.are.equal(support.read(path("a")), (reader()))
  end)
end)

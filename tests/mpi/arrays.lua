-- Takes a folder. Every launch is compared with the same one by a single process.
local xpu = require("xpu")
local mpi = require("xpu.mpi")
local check = require("tests.mpi.check")

local rank, size, same, whole, fails = mpi.rank, mpi.size, check.same, check.whole, check.fails

local function number(i, j, a) a[i][j] = i * i + j / #a end
local function smooth(i, j, to, from, reach) to[i][j] = from[i - reach][j] + 2 * from[i + reach][j] end
local function measure(i, j, a) return a[i][j] % 7, (i * 5 + j) % 3, i end
local function digits(a, b) return a * 10 ^ math.ceil(math.log(b + 1, 10) - 1e-9) + b end
local function draw(i, j, a) a[i][j] = xpu.random() end

-- Uneven splits, ghosts that span several ranks, and more ranks than rows.
for _, n in ipairs({ 11, 5, 3, 1, 0 }) do
  local u, v = mpi.zeros(n, 3, { ghost = 2 }), mpi.zeros(n, 3, { ghost = 2 })
  local plain_u, plain_v = xpu.zeros(n, 3), xpu.zeros(n, 3)
  same({ n, { n, 3 }, 3 * n, n }, { #u, { table.unpack(u.shape) }, u.size, mpi.allreduce(#u.rows) })
  mpi.parallel_for(u.shape, number, u)
  xpu.parallel_for(u.shape, number, plain_u)
  for step = 1, 4 do
    local reach = step % 2 + 1
    local inner = { xpu.range(1 + reach, n - reach), 3 }
    if u:owns(3) then u[3][2] = -step end
    if n >= 3 then plain_u[3][2] = -step end
    mpi.parallel_for(inner, smooth, v, u, reach)
    xpu.parallel_for(inner, smooth, plain_v, plain_u, reach)
    u, v, plain_u, plain_v = v, u, plain_v, plain_u
  end
  whole(plain_u, u)

  for _, rows in ipairs({ xpu.range(1, n), xpu.range(n, 1, -2), xpu.range(n, n - 1) }) do
    local range = { rows, 3, op = { "max", "minloc", "sum" }, init = { 2, nil, 100 } }
    same({ xpu.parallel_reduce(range, measure, plain_u) }, { mpi.parallel_reduce(range, measure, u) })
  end

  math.randomseed(7 + rank)
  mpi.parallel_for(u.shape, draw, u)
  math.randomseed(7)
  xpu.parallel_for(u.shape, draw, plain_u)
  whole(mpi.broadcast(plain_u), u)

  local ring, next_ring, expected = mpi.zeros(n, 1, { periodic = true, ghost = 2 }), mpi.zeros(n, 1), {}
  mpi.parallel_for(ring.shape, number, ring)
  mpi.parallel_for(ring.shape, smooth, next_ring, ring, 2)
  local function at(i) return ((i - 1) % n + 1) ^ 2 + 1 / n end
  for i = 1, n do expected[i] = { at(i - 2) + 2 * at(i + 2) } end
  whole(expected, next_ring)
end

-- `init` counts once and comes first, and a function combines in the order of the indices.
for _, n in ipairs({ 0, 2, 7 }) do
  local result = mpi.parallel_reduce({ n, op = digits, init = 9.0 }, function(i) return i + 0.0 end)
  same(("91234567"):sub(1, n + 1) + 0.0, result)
end
local into = xpu.zeros(2)
mpi.parallel_reduce({ 3, into = into }, function(i) return xpu.vec(i, 1) end)
same({ 6.0, 3.0 }, into)

math.randomseed(1)
local seen, samples = {}, xpu.zeros(2, 1)
xpu.parallel_for(samples.shape, draw, samples)
for _, theirs in ipairs(mpi.gather(samples) or {}) do
  for i = 1, 2 do seen[theirs[i][1]] = assert(not seen[theirs[i][1]], "two ranks drew the same sample") end
end

-- What a launch remembers of the last keeps no array alive, and does not outlast one.
do
  local u, v, inner = mpi.ones(8, 1), mpi.zeros(8, 1), { xpu.range(2, 7), 1 }
  mpi.parallel_for(inner, smooth, v, u, 1)
  xpu.parallel_for({ u.rows, 1, queue = xpu.queue() }, function(i, j) u[i][j] = 2 end)
  mpi.parallel_for(inner, smooth, v, u, 1)
  same(36.0, v:sum())
  u:free()
  fails("freed", function() mpi.parallel_for(inner, smooth, v, u, 1) end)
  local function in_use()
    for _ = 1, 3 do collectgarbage() end
    return xpu.stats().bytes_in_use
  end
  local before = in_use()
  mpi.parallel_for(inner, smooth, mpi.zeros(8, 1000), mpi.ones(8, 1000), 1)
  assert(in_use() <= before)
end

-- Structs, bounds, arrays of another length, and teams.
local Cell = xpu.struct({ { heat = "f32" }, { id = "i16" } })
local cells = mpi.zeros(xpu.range(0, 6), Cell)
local faces = mpi.zeros(6, "i64", { like = cells })
mpi.parallel_for(cells.bounds, function(i) cells[i].id = 10 * i end)
local ids = cells:field("id")
mpi.parallel_teams(6, function(team, i)
  faces[i] = team:parallel_reduce(2, function(k) return ids[i + 1 - k] end)
end)
whole({ 10, 30, 50, 70, 90, 110 }, faces)
same(60, mpi.broadcast(cells:gather())[6].id)

-- The library.
local x, y = mpi.zeros(3):copy_from({ 3, -4, 12 }), mpi.ones(3)
same({ 11.0, -4.0, 11.0, 13.0 }, { x:sum(), x:min(), xpu.dot(x, y), xpu.norm(x) })
whole({ 7.0, -7.0, 25.0 }, 2 * x + y)
xpu.map(function(a) return a * a end, x, { into = y })
whole({ 9.0, 16.0, 144.0 }, y)
fails("sort cannot take a distributed array", function() xpu.sort(x) end)
fails("cannot take a distributed array", function() return x:totable() end)
fails("cannot take a distributed array", function() return xpu.array(x) end)
fails("cannot take a distributed array", function() return mpi.allreduce(x) end)
fails("not split alike", function() return x + faces end)
fails("does not match the rows", function() return x + xpu.ones(3) end)

-- Nothing reads or writes what is not this rank's in silence.
local a, b = mpi.zeros(4 * size, 1), mpi.zeros(4 * size, 1)
local several, inner = size > 1, { xpu.range(3, #a - 2), 1 }
fails("arrays.lua:%d+: index %d+ is outside 'from' %(%d+..%d+%), the rows and ghosts", function()
  mpi.parallel_for(inner, smooth, b, a, 2)
end, several)
fails("index 0 is outside 'from'", function() mpi.parallel_for({ 1, 1 }, smooth, b, a, 1) end, rank == 0)
fails("is outside 'a'", function() mpi.parallel_for({ #a + 1, 1 }, number, a) end, rank == size - 1)
fails("only xpu.mpi's launches see ghosts", function() xpu.parallel_for({ a.rows, 1 }, smooth, b, a, 1) end)
fails("cannot write to .* a ghost", function()
  mpi.parallel_for(#a - 1, function(i) a[i + 1][1] = 1 end)
end, rank < size - 1)
fails("row 1 of a distributed array is another rank's", function() return a[1] end, rank > 0)
fails("'x' is distributed", function()
  mpi.parallel_for(1, function(i)
    for _, value in ipairs(x) do y[i] = value end
  end)
end)
fails("must make the same array on all ranks", function() mpi.zeros(4, rank + 1) end, rank > 0)
fails('unknown option "ghosts"', function() mpi.zeros(4, { ghosts = 2 }) end)

-- Files.
local path = arg[1] .. "/cells.npy"
mpi.save(path, cells)
same(mpi.broadcast(cells:gather()), xpu.load(path))
whole(mpi.broadcast(cells:gather()), mpi.load(path, Cell))
whole(mpi.broadcast(cells:gather()), mpi.load(path, mpi.zeros(cells.bounds, Cell)))
if rank == 0 then -- the same elements in Fortran order are the transpose
  xpu.save(arg[1] .. "/columns.npy", xpu.array({ { 1, 2, 3 }, { 4, 5, 6 }, { 7, 8, 9 } }, "u8"))
  local file <close> = assert(io.open(arg[1] .. "/columns.npy", "r+b"))
  local bytes = file:read("a"):gsub("False", "True ")
  file:seek("set")
  file:write(bytes)
end
mpi.barrier()
whole({ { 1, 4, 7 }, { 2, 5, 8 }, { 3, 6, 9 } }, mpi.load(arg[1] .. "/columns.npy"))
fails("cannot save .* No such file", function() xpu.save(arg[1] .. "/none/x.npy", x) end)
fails("it has 7 rows", function() mpi.load(path, mpi.zeros(3, Cell)) end)
check.done()

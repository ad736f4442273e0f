local xpu = require("xpu")
local mpi = require("xpu.mpi")
local check = require("tests.mpi.check")

local rank, size, same = mpi.rank, mpi.size, check.same
local total, last = size * (size + 1) // 2, size - 1
local Twin = xpu.struct({ { mass = "f64" }, { tags = { "i32", 2 } } })
local Body = xpu.struct({ { mass = "f64" }, { tags = { "i32", 2 } } }, { double = function(b) return 2 * b.mass end })
same(Twin.size, Body.size)

same(total, mpi.allreduce(rank + 1))
same(total + 0.0, mpi.allreduce(rank == last and size + 0.0 or rank + 1))
same(5, mpi.allreduce(rank == last and 5 or nil))
same(0.5, mpi.allreduce(rank + 0.5, "min"))
same(math.maxinteger, mpi.allreduce(math.maxinteger - rank, "max"))
same({ size == 1, true }, { mpi.allreduce(rank == 0, "and"), mpi.allreduce(rank == last, "or") })
same({ -last, last }, { mpi.allreduce(-rank, "minloc") })
same(("0123"):sub(1, size), mpi.allreduce(tostring(rank), function(a, b) return a .. b end))
same(xpu.complex(total, size), mpi.allreduce(xpu.complex(rank + 1, 1)))
same(2 * xpu.vec(total, size), 2 * mpi.allreduce(xpu.vec(rank + 1, 1)))
local body = mpi.allreduce(Body(rank + 1, { 1, rank + 1 }))
same({ 2.0 * total, size, total }, { body:double(), body.tags[1], body.tags[2] })

local own = xpu.array({ { rank + 1, 1 }, { 2, 3 } }, "i32")
same({ { total, 2 * size }, { size, 3 * size } }, mpi.allreduce(own:transpose()))
same(rank + 1, own[1][1])
local bodies = mpi.allreduce(xpu.array({ Body(rank, { -rank, 7 }) }), "max")
same({ { mass = last + 0.0, tags = { 0, 7 } } }, bodies)

same({ from = last, text = "a\0b" }, mpi.broadcast({ from = rank, text = "a\0b" }, last))
same(3.0, mpi.broadcast(rank == 0 and Body(1.5) or nil):double())
local filled = xpu.full(rank, 3)
assert(rawequal(filled, mpi.broadcast(filled, last)))
same({ last + 0.0, last + 0.0, last + 0.0 }, filled)
local copy = mpi.broadcast(rank == 0 and xpu.ones(xpu.range(0, 1), "u8") or nil)
same({ 1, "u8", true }, { copy[0], copy.type, copy.device == xpu.device() })

local parts = mpi.gather(xpu.ones(rank), last)
same(rank == last, parts ~= nil)
for k = 1, parts and size or 0 do same(k - 1, #parts[k]) end

-- Everybody sends first, and more than MPI would buffer.
local after, before = (rank + 1) % size, (rank - 1) % size
local large = xpu.full(rank, 1 << 18)
mpi.send(large, after)
large:fill(-1)
mpi.send("urgent", after, 5)
same({ "urgent", before }, { mpi.receive(nil, 5) })
mpi.receive(large, before)
same({ before + 0.0, before + 0.0 }, { large[1], large[#large] })

mpi.send(xpu.zeros(2), after)
check.fails("got f64%[2%] from rank %d, which does not fit f64%[3%]", function() mpi.receive(filled, before) end)
check.fails("messages.lua:%d+: the receiver must be .* from 0 to " .. last, function() mpi.send(1, size) end)
check.fails("a function cannot go to another rank", function() mpi.send(print, rank) end)
check.fails('unknown op "mean"', function() mpi.allreduce(1, "mean") end)
check.fails('messages.lua:%d+: .* combines numbers, but got a string', function() mpi.allreduce("1") end)

-- The hook stands for a finalizer, which may run at any point.
for delay = 1, 400 do
  local doomed = xpu.ones(4, { device = "cpu" })
  debug.sethook(function()
    debug.sethook()
    doomed:free()
    xpu.full(9, 4, { device = "cpu" })
  end, "", delay)
  local sent, why = pcall(mpi.send, doomed, rank)
  debug.sethook()
  same(sent and 1.0 or "freed", sent and mpi.receive(rank)[1] or why:match("freed"))
end
check.done()

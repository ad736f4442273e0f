-- Random numbers for kernels. Every iteration has a Philox4x32-10 stream of its own: the key belongs to
-- the launch, and the counter is the iteration's number and the number of the block within its stream.
-- So the numbers depend on neither the device nor the threads. Outside a launch, Lua's generator serves.
local current_stream = require("xpu.core").intrinsics.stream
local host_random = math.random

local WORD <const> = 0xffffffff
local FORKS <const>, FRACTIONS <const> = 0x80000000, 0xc0000000

-- Only the low 32 bits of each argument and result count; the rest are dropped where it matters.
local function round(a, b, c, d, key0, key1)
  local p, q = (a & WORD) * 0xD2511F53, (c & WORD) * 0xCD9E8D57
  return (q >> 32) ~ b ~ key0, q, (p >> 32) ~ d ~ key1, p, key0 + 0x9E3779B9, key1 + 0xBB67AE85
end

local function five_rounds(...) return round(round(round(round(round(...))))) end

--- One block of Philox4x32-10: four 32-bit words from four of the counter and two of the key.
---@param c0 integer
---@param c1 integer
---@param c2 integer
---@param c3 integer
---@param key0 integer
---@param key1 integer
---@return integer, integer, integer, integer
local function philox(c0, c1, c2, c3, key0, key1)
  local a, b, c, d = five_rounds(five_rounds(c0, c1, c2, c3, key0, key1))
  return a & WORD, b & WORD, c & WORD, d & WORD
end

-- The stream's next 64 bits. A block holds two such draws.
local function draw(stream)
  local draws = stream.draws
  stream.draws = draws + 1
  if draws & 1 == 1 then return stream.spare end
  local key, iteration = stream.key, stream.iteration
  local a, b, c, d = philox(draws >> 1, draws >> 33, iteration, iteration >> 32, key, key >> 32)
  stream.spare = d << 32 | c
  return b << 32 | a
end

-- 64 bits from a block that `draw` never reaches, since the top bit of the counter's second word is set.
local function aside(stream, number, purpose)
  local key, iteration = stream.key, stream.iteration
  local a, b = philox(number, number >> 32 | purpose, iteration, iteration >> 32, key, key >> 32)
  return b << 32 | a
end

--- The key for the streams of a team's next loop.
---@param stream { key: integer, iteration: integer, forks: integer }
---@return integer
local function fork(stream)
  stream.forks = stream.forks + 1
  return aside(stream, stream.forks - 1, FORKS)
end

-- The upper 64 bits of an unsigned product.
local function high_product(a, b)
  local middle = (a >> 32) * (b & WORD) + ((a & WORD) * (b & WORD) >> 32)
  local carry = (a & WORD) * (b >> 32) + (middle & WORD)
  return (a >> 32) * (b >> 32) + (middle >> 32) + (carry >> 32)
end

-- One of `count` integers from 0, where a count of 0 stands for 2^64: the whole part of `count` times a random
-- fraction. The fraction has at least 32 bits more than the count, so no result is favoured by more than 2^-32 of its
-- chance. Drawing again to even that out would put a loop into every call, which takes twice as long in lanes.
local function draw_below(stream, count)
  local draws, bits = stream.draws, draw(stream)
  if count >> 32 == 0 then
    return count == 0 and bits or (bits >> 32) * count + ((bits & WORD) * count >> 32) >> 32
  end
  local low = bits * count
  local carries = math.ult(low + high_product(aside(stream, draws, FRACTIONS), count), low)
  return high_product(bits, count) + (carries and 1 or 0)
end

local function whole(number)
  return math.tointeger(number) or error("bad argument to 'random' (number has no integer representation)", 3)
end

--- As `math.random`: a float in [0, 1), an integer in [1, m] or in [m, n], or for `random(0)` any integer.
---@param ... integer
---@return number
local function random(...)
  local stream, count = current_stream(), select("#", ...)
  if not stream then return host_random(...) end
  if count == 0 then return (draw(stream) >> 11) * 0x1p-53 end
  if count > 2 then error("wrong number of arguments to 'random'", 2) end
  local low, high = 1, whole((...))
  if count == 1 and high == 0 then return draw(stream) end
  if count == 2 then low, high = high, whole((select(2, ...))) end
  if low > high then error("bad argument to 'random' (interval is empty)", 2) end
  return low + draw_below(stream, high - low + 1)
end

--- A Gaussian deviate, by the Box-Muller transform.
---@param mean? number 0 by default
---@param deviation? number 1 by default
---@return number
local function normal(mean, deviation)
  local radius = math.sqrt(-2 * math.log(1 - random()))
  return (mean or 0) + (deviation or 1) * radius * math.cos(2 * math.pi * random())
end

return { random = random, normal = normal, philox = philox, fork = fork }

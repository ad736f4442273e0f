-- What kernels run in place of these functions of Lua's `table` library.
local lists = {}

local function less(a, b) return a < b end

-- Up to this length, a fixed sequence of exchanges keeps the list in registers and the lanes together.
local SHORT <const> = 10

---@param list any[]
---@param before? fun(a: any, b: any): boolean
function lists.sort(list, before)
  before = before or less
  for last = 2, #list do
    for k = last, 2, -1 do
      local a, b = list[k - 1], list[k]
      if before(b, a) then
        list[k - 1], list[k] = b, a
      elseif #list > SHORT then
        break
      end
    end
  end
end

---@param list any[]
---@param ... any a value, or a position and a value
function lists.insert(list, ...)
  local length, count = #list, select("#", ...)
  assert(count == 1 or count == 2, "wrong number of arguments to 'insert'")
  if count == 1 then
    list[length + 1] = ...
    return
  end
  local position, value = ...
  assert(position >= 1 and position <= length + 1, "bad argument #2 to 'insert' (position out of bounds)")
  for k = length + 1, 1, -1 do
    if k == position then
      list[k] = value
    elseif k > 1 and (k > length or k > position) then -- spelt so that the compiler sees no gap
      list[k] = list[k - 1]
    end
  end
end

---@param list any[]
---@param position? integer
---@return any
function lists.remove(list, position)
  local length = #list
  position = position or length
  assert(position == length or position >= 1 and position <= length + 1,
    "bad argument #2 to 'remove' (position out of bounds)")
  local removed = list[position]
  for k = 1, length - 1 do
    if k >= position then list[k] = list[k + 1] end
  end
  if position <= length then list[length] = nil end
  return removed
end

---@param from any[]
---@param first integer
---@param last integer
---@param position integer
---@param to? any[]
---@return any[]
function lists.move(from, first, last, position, to)
  to = to or from
  if position > last or position <= first or to ~= from then
    for k = 0, last - first do to[position + k] = from[first + k] end
  else
    for k = last - first, 0, -1 do to[position + k] = from[first + k] end
  end
  return to
end

return lists

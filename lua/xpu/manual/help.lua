-- xpu.help: topics of the manual as plain text, filled to the width of the terminal.
local _ENV = require("xpu.globals")
local manual = require("xpu.manual")
local intrinsics = require("xpu.core").intrinsics

local WIDEST <const>, LABEL_WIDTH <const> = 100, 24

local REPL <const> = [[
xpu.help("zeros") describes one of these. In the REPL of the xpu command:
  ?name or name?    help on a name, or on the value of a variable
  %time code        runs it once, and prints the time
  %timeit code      runs it for a second, and prints the time of one run
  code;             prints no result
  _                 the last result
  Tab, Up, Ctrl-R   complete a name, recall an entry, search the history
  Ctrl-C            stops what is running, and keeps all variables
  exit or Ctrl-D    leaves]]

--- Prints words after `first`, and on further lines after as many spaces.
local function fill(first, text)
  local width, line, fresh = math.min(intrinsics.terminal.size(io.stdout) or 80, WIDEST), first, true
  for word in text:gmatch("%S+") do
    if not fresh and #line + 1 + #word >= width then
      print(line)
      line, fresh = (" "):rep(#first), true
    end
    line, fresh = line .. (fresh and "" or " ") .. word, false
  end
  print((line:gsub(" +$", "")))
end

--- Prints pairs of a label and its text, under a title.
local function list(title, rows)
  if #rows == 0 then return end
  local width = 0
  for _, row in ipairs(rows) do width = math.max(width, #row[1] <= LABEL_WIDTH and #row[1] or 0) end
  print("\n" .. title)
  for _, row in ipairs(rows) do
    if #row[1] > width then print("  " .. row[1]) end
    fill(("  %-" .. width + 2 .. "s"):format(#row[1] > width and "" or row[1]), row[2])
  end
end

local function summary(topic)
  local text = table.concat(topic.text, " ")
  return text:match("^(.-%.) ") or text
end

local function member_rows(topic)
  local rows = topic.parent and member_rows(topic.parent) or {}
  for _, member in ipairs(topic.members) do
    table.insert(rows, { member.heading:sub(#topic.name + 2), member.is_field and member.text[1] or summary(member) })
  end
  return rows
end

local function print_text(topic)
  local prose, example = table.concat(topic.text, "\n"):match("^(.-)\n\n```lua\n(.*)\n```")
  fill("  ", prose or table.concat(topic.text, " "))
  return example
end

local function print_topic(topic)
  print(topic.heading .. (topic.type and " -> " .. topic.type or ""))
  local example, rows, options = print_text(topic), {}, nil
  for k, parameter in ipairs(topic.parameters) do
    rows[k] = { parameter.name, ("%s (%s)"):format(parameter.text, parameter.type) }
    options = options or manual.topics[parameter.type:match("%a+Options")]
  end
  list("Parameters", rows)
  list("Options", options and member_rows(options) or {})
  rows = {}
  for k, result in ipairs(topic.results) do rows[k] = { result.type, result.text } end
  list("Returns", rows)
  list("Members", member_rows(topic))
  if example then print("\nExample\n  " .. example:gsub("\n", "\n  ")) end
end

local function print_contents()
  for _, chapter in ipairs(manual.chapters) do
    local names = {}
    for _, topic in ipairs(chapter.topics) do
      if not (topic.name:find(":") or topic.name:find("^mpi%.") or topic.name:find("Options$")) then
        table.insert(names, (topic.name:gsub("^xpu%.", "")))
      end
    end
    print(chapter.title)
    fill("  ", table.concat(names, ", "))
  end
  print("\n" .. REPL)
end

local function names_where(holds)
  local names = {}
  for name, topic in pairs(manual.topics) do
    if holds(topic) then table.insert(names, name) end
  end
  table.sort(names)
  return names
end

--- The names of the topics that a text stands for: the one that it spells, or else all that end as it does.
local function resolve(text)
  local dotted = text:gsub(":", "."):gsub("^xpu%.", "")
  local exact = names_where(function(topic) return topic.name:gsub(":", "."):gsub("^xpu%.", "") == dotted end)
  if #exact > 0 then return exact end
  return names_where(function(topic) return topic.key == text:match("[%w_]*$") end)
end

local function refuse(text)
  local sought = text:lower():gsub("^xpu%.", "")
  local related = names_where(function(topic)
    return (topic.name .. " " .. summary(topic)):lower():find(sought, 1, true)
  end)
  error(("there is no help on '%s'; %s"):format(text,
    #related > 0 and "see " .. table.concat(related, ", ", 1, math.min(#related, 8))
    or "xpu.help() lists the names"), 0)
end

---@param topic? any
return function(topic)
  local text = type(topic) == "string" and topic or manual.name_of(topic)
  if topic == nil or text == "xpu" or text == "" then return print_contents() end
  if not text then error(("there is no help on this %s, which is not one of xpu's"):format(type(topic)), 0) end
  local names = resolve(text)
  if #names == 0 then refuse(text) end
  for k, name in ipairs(names) do
    if k > 1 then print() end
    print_topic(manual.topics[name])
  end
end

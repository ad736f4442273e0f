-- Reads the LuaLS definitions in definitions/, which are the one description of the interface. Help, completion and
-- docs/reference.md all come from what this file makes of them.
--
-- A file opens with its title and an introduction. Each later paragraph is one topic: `---` lines of text, then tags,
-- in which ` # ` starts a description, and then the declaration if there is one.
local _ENV = require("xpu.globals")
local xpu = require("xpu")

---@class xpu.manual.Item a parameter or a result
---@field name? string
---@field type string
---@field text string

---@class xpu.manual.Topic
---@field name string "xpu.zeros", "Array", "Array:sum", "Array.shape"
---@field key string the last word of the name
---@field heading string the name, with any parameters
---@field text string[] lines of Markdown
---@field type? string of a field or an alias
---@field parameters xpu.manual.Item[]
---@field results xpu.manual.Item[]
---@field members xpu.manual.Topic[]
---@field is_field? boolean
---@field parent? xpu.manual.Topic the class that it extends

---@class xpu.manual.Chapter
---@field title string
---@field introduction string
---@field topics xpu.manual.Topic[] all but the fields

local FILES <const> = { "launches", "arrays", "devices", "library", "values", "interop", "people", "mpi" }
local FOLDER <const> = debug.getinfo(1, "S").source:match("^@(.*)manual%.lua$") .. "definitions/"
--- The classes of objects, by what `getmetatable` says of them.
local CLASSES <const> = {
  ["xpu.array"] = "Array", ["xpu.device"] = "Device", ["xpu.event"] = "Event", ["xpu.queue"] = "Queue",
  ["xpu.range"] = "Range", ["xpu.type"] = "StructType", [getmetatable(xpu.complex.i)] = "Complex",
  [getmetatable(xpu.dual(0))] = "Dual", [getmetatable(xpu.vec(0))] = "Vec",
}

local manual = {}

---@type xpu.manual.Chapter[]
manual.chapters = {}
---@type table<string, xpu.manual.Topic>
manual.topics = {}

local function new_topic(name, text)
  local topic = { name = name, key = name:match("[%w_]+$"), heading = name, text = text }
  topic.parameters, topic.results, topic.members = {}, {}, {}
  local owner = manual.topics[name:match("^(.*)[.:]")]
  if owner then table.insert(owner.members, topic) end
  manual.topics[name] = topic
  return topic
end

--- Classes and the module `mpi` go without their prefix, which only keeps them apart from those of other libraries.
local function short(type) return (type:gsub("xpu%.(%u)", "%1"):gsub("^xpu%.mpi$", "mpi")) end

local function add_field(owner, name, type, text)
  local parameters, result = type:match("^fun%((.-)%): (.*)")
  local is_method = parameters and parameters:find("^self:")
  local field = new_topic(owner.name .. (is_method and ":" or ".") .. name, { text })
  field.is_field, field.type = true, result ~= "nil" and (result or type) or nil
  if parameters then
    field.heading = field.name .. "(" .. parameters:gsub(": [^,]*", ""):gsub("^self,? ?", "") .. ")"
  end
end

local function add_tag(topic, tag, line)
  local declared, text = line:match("^(.-) # (.*)")
  declared, text = short(declared or line), text or ""
  local name, type = declared:match("^(%S+) (.*)")
  if tag == "param" then
    table.insert(topic.parameters, { name = name, type = type, text = text })
  elseif tag == "return" then
    table.insert(topic.results, { type = declared, text = text })
  elseif tag == "field" and not name:find("^%[") then
    add_field(topic, name:match("[%w_]+"), type, text)
  elseif tag == "class" then
    topic.parent = manual.topics[declared:match(" : (.*)")]
  elseif tag == "alias" or tag == "type" then
    topic.type = type or declared
  end
end

---@return xpu.manual.Topic
local function read_topic(paragraph)
  local name, parameters = paragraph:match("\nfunction ([%w_.:]+)(%b())")
  name = name or paragraph:match("\n%-%-%-@class (%S+)") or paragraph:match("\n%-%-%-@alias (%S+)")
  local topic = new_topic(short(name or paragraph:match("\n(%S+) = ")), {})
  topic.heading = topic.name .. (parameters or "")
  for line in paragraph:gmatch("[^\n]+") do
    local tag, rest = line:match("^%-%-%-@(%a+) (.*)")
    if tag then add_tag(topic, tag, rest) end
    topic.text[#topic.text + 1] = not tag and line:match("^%-%-%- ?(.*)") or nil
  end
  return topic
end

local function read_chapter(path)
  local file <close> = assert(io.open(path))
  local source = file:read("a") .. "\n"
  local title, introduction = source:match("^%-%- ([^\n]*)\n%-%- ([^\n]*)")
  local chapter = { title = title, introduction = introduction, topics = {} }
  for paragraph in source:gmatch("(.-)\n\n") do
    if paragraph:find("^%-%-%- ") then table.insert(chapter.topics, read_topic(paragraph)) end
  end
  return chapter
end

new_topic("xpu", {})
for k, name in ipairs(FILES) do manual.chapters[k] = read_chapter(FOLDER .. name .. ".lua") end

--- The name of the topic that describes the members of one of xpu's objects or tables.
---@param value any
---@return string?
function manual.class_of(value)
  if rawequal(value, xpu) then return "xpu" end
  if value and rawequal(value, package.loaded["xpu.mpi"]) then return "mpi" end
  return CLASSES[getmetatable(value) or false]
end

---@param value any
---@return xpu.manual.Topic[]
function manual.members_of(value)
  local topic = manual.topics[manual.class_of(value)]
  return topic and topic.members or {}
end

local function name_within(container, topic, value)
  for _, member in ipairs(topic.members) do
    local found = container[member.key]
    if rawequal(found, value) then return member.name end
    local inner = #member.members > 0 and name_within(found, member, value)
    if inner then return inner end
  end
end

--- The name of the topic about one of xpu's functions, tables or objects.
---@param value any
---@return string?
function manual.name_of(value)
  if type(value) ~= "function" and type(value) ~= "table" then return manual.class_of(value) end
  return manual.class_of(value) or name_within(xpu, manual.topics.xpu, value)
    or name_within(xpu.zeros(0, { device = "cpu" }), manual.topics.Array, value)
end

return manual

-- Prints docs/reference.md, from the definitions in lua/xpu/definitions/. `make reference` writes it there.
local manual = require("xpu.manual")

local function code(text) return text and "`" .. text:gsub("|", "\\|") .. "`" or "" end

local function print_table(header, rows)
  if #rows == 0 then return end
  print(("\n| %s | Type | Meaning |\n|---|---|---|"):format(header))
  for _, row in ipairs(rows) do print("| " .. table.concat(row, " | ") .. " |") end
end

local function print_topic(topic)
  print(("\n%s `%s`\n"):format(topic.name:find(":") and "####" or "###", topic.heading))
  print((table.concat(topic.text, "\n"):gsub("```lua\n", '%0local xpu = require("xpu")\n')))
  if topic.type then print(("\nType: `%s`"):format(topic.type)) end
  local items, fields = {}, {}
  for k, parameter in ipairs(topic.parameters) do
    items[k] = { code(parameter.name), code(parameter.type), parameter.text }
  end
  for _, result in ipairs(topic.results) do table.insert(items, { "returns", code(result.type), result.text }) end
  for _, member in ipairs(topic.members) do
    if member.is_field then
      table.insert(fields, { code(member.heading:sub(#topic.name + 2)), code(member.type), member.text[1] })
    end
  end
  print_table("Parameter", items)
  print_table("Member", fields)
end

print([[
# Reference

`make reference` writes this page from [lua/xpu/definitions/](../lua/xpu/definitions/), which `xpu.help` and editors
read too. A `?` marks a parameter that may be left out.
]])
for _, chapter in ipairs(manual.chapters) do
  print(("- [%s](#%s)"):format(chapter.title, chapter.title:lower():gsub(",", ""):gsub(" ", "-")))
end
for _, chapter in ipairs(manual.chapters) do
  print(("\n## %s\n\n%s"):format(chapter.title, chapter.introduction:gsub("%a+%.md", "[%0](%0)")))
  for _, topic in ipairs(chapter.topics) do print_topic(topic) end
end

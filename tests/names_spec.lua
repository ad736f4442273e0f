-- Whatever a user calls things, generated code takes the names as text.
local support = require("tests.support")
local xpu = require("xpu")

--- Words that mean something to C, C++, CUDA, OpenCL or their preprocessors, or to the code around a kernel.
local WORDS = { "int", "double", "register", "class", "template", "kernel", "global", "half", "threadIdx", "__global__",
  "__LINE__", "_Pragma", "linux", "NULL", "sin", "main", "block", "cx", "live", "xpu_int", "XPU_INLINE", "t_1" }
--- Texts that would end a comment, a string or a line, or start a directive.
local TEXTS = { "*/ #error /*", "a\n#error", "a\r#error", "ends in \\", "??/", '"; #error', "%s%n", "#include <none>",
  "d\u{E9}j\u{E0} \u{1F600}", "\xFF\xFE", "9", "", ("long"):rep(500) }

describe("names", function()
  it("of variables, arrays and helpers may be keywords", function()
    local words, sum = table.concat(WORDS, ", "), table.concat(WORDS, " + ")
    local function with(format, separator) return (words:gsub("[%w_]+", format):gsub(",", separator)) end
    local kernel = assert(load(([[
      local %s = ...
      local function variables(i) %s return %s end
      local function helpers(x) %s %s return x end
      return function(i) return %s, variables(i), helpers(i) end]]):format(words,
      with("local %0 = i * 0.5", ""), sum,
      with("local function %0(v) return v + 1 end", ""), with("x = %0(x)", ""),
      with("%0[i]", " +")), "=kernel"))
    local arrays = {}
    for k in ipairs(WORDS) do arrays[k] = xpu.full(k, 3) end
    local n = #WORDS
    assert.same({ 3 * n * (n + 1) / 2, 3.0 * n, 6 + 3 * n }, { xpu.parallel_reduce(3, kernel(table.unpack(arrays))) })
  end)

  it("of fields and keys may be anything", function()
    local names, fields, values = table.move(TEXTS, 1, #TEXTS, #WORDS + 1, { table.unpack(WORDS) }), {}, {}
    for k, name in ipairs(names) do fields[k], values[name] = { [name] = "i32" }, k end
    local records = xpu.zeros(2, xpu.struct(fields, { __name = table.concat(TEXTS) }))
    xpu.parallel_for(2, function(i)
      for name, value in pairs(values) do records[i][name] = value end
    end)
    assert.same({ values, values }, records:totable())
  end)

  it("of launches and files may be anything, and errors give them back", function()
    local x, text = xpu.ones(2), table.concat(TEXTS, " ", 1, #TEXTS - 1)
    for _, names in ipairs({ { text, "a\n#error */ \\" }, { "9 int", 'a\r"??/' } }) do
      local launch, file = table.unpack(names)
      local kernel = load("local x = ... return function(i) return x[i] end", "@" .. file)(x)
      assert.equal(2, xpu.parallel_reduce({ 2, name = launch }, kernel))
      local message = support.fails(function() xpu.parallel_reduce({ 3, name = launch }, kernel) end)
      assert.equal(("%s:1: index 3 is outside 'x' (1..2) in iteration 3 of '%s'"):format(file, launch), message)
    end
  end)

  it("in a kernel's messages stay text", function()
    local text = table.concat(TEXTS, " ", 1, #TEXTS - 1)
    local message = support.fails(function() xpu.parallel_for(2, function(i) if i == 2 then error(text) end end) end)
    assert.truthy(message:find(text, 1, true), message)
  end)

  it("of fields that C cannot spell do not reach a C function's source #compiled", function()
    local Odd = xpu.struct({ { int = "f64" }, { ["*/ #error"] = "f64" }, { value = "f64" } })
    local value = xpu.cfunction({ name = "value_of", args = { Odd }, returns = "f64",
      source = "double value_of(Odd odd) { return odd.value; }" })
    local odd = Odd(1, 2, 3)
    assert.equal(3, xpu.parallel_reduce(1, function() return value(odd) end))
  end)
end)

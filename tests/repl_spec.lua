local open_terminal = require("tests.terminal")
local support = require("tests.support")

local XPU, PROMPT, CTRL_C, UP = "build/bin/xpu", "xpu%[%d+%]> ", "\3", "\27[A"

local function piped(...) return support.start({ XPU }, { input = table.concat({ ... }, "\n") .. "\n" })() end

local function gives(expected, ...) assert.same({ expected, 0 }, { piped(...) }) end

local function open_repl(env)
  local terminal = open_terminal({ XPU }, env)
  terminal:expect(PROMPT)
  return terminal
end

--- Types keys and Enter, and returns what comes between the echo and the next prompt.
local function enter(terminal, keys)
  terminal:press(keys .. "\r")
  return terminal:expect("\n" .. PROMPT):match("\n(.-)\n?" .. PROMPT .. "$")
end

describe("the REPL on a pipe #once", function()
  it("prints values and nothing else", function()
    gives("3\na\tnil\t2.5\n4\n7\n", "1 + 2", "", "-- a comment", "'a', nil, 2.5", "x = 4", "x", "x + 1;", "_ + 3")
  end)

  it("goes on with an unfinished entry", function()
    gives("6\n3\na\n\nb\n", "function f(x)", "  return 2 * x", "end", "f(3)", "1 +", "2", "[[a", "", "b]]")
  end)

  it("keeps locals as a file would", function()
    gives("2\t2\n3\t10\n120\nnil\n", "local n = 0", "local function count() n = n + 1 return n end", "n = 1",
      "count(), n", "local n = 10", "count(), n",
      "local function factorial(k) return k < 2 and 1 or k * factorial(k - 1) end", "factorial(5)",
      "do local hidden = 1 end", "rawget(_G, 'n') or hidden")
  end)

  it("keeps any number of locals", function()
    local lines = {}
    for k = 1, 300 do lines[k] = ("local v%d = %d"):format(k, k) end
    gives("301\n", table.concat(lines, "\n"), "v1 + v300")
  end)

  it("keeps constants constant", function()
    local output = piped("local a <const>, b <const> = {}, 2", "a = 1", "b = 1", "#a + b")
    support.matches(output, "stdin:2: [^\n]*const variable 'a'\nstdin:3: [^\n]*const variable 'b'\n2\n$")
  end)

  it("gives locals to kernels", function()
    gives("6.0\n9.0\n", "local x, k = xpu.ones(3), 2", "local function f(i) return k * x[i] end",
      "xpu.parallel_reduce(3, f)", "k = 3", "xpu.parallel_reduce(3, f)")
  end)

  it("splits an entry only where Lua would", function()
    gives("a; b = 1\t1\n2\n3\nopen\nclosed\n5\n",
      "s = 'a; b = 1' y = 1 -- then; y = 2", "s, y",
      "y; y = false or y and 2; y",
      "local k = 0 ::again:: k = k + 1 if k < 3 then goto again end", "k",
      "local c <close> = setmetatable({}, { __close = function() print('closed') end }) print('open')",
      "if k then local five = 5 return five end")
  end)

  it("reports each error with its line, goes on, and fails at the end", function()
    local output, status = piped("local a = 1 error('first') local b = 2", "x = = 1", "error({ code = 7 })", "%what",
      "a, b", "for i = 1, 2 do")
    support.matches(output, "^stdin:1: first\nstdin:2: unexpected symbol near '='\n{code = 7}\n",
      "there is no %%what", "\n1\tnil\nstdin:%d: 'end' expected")
    assert.equal(1, status)
  end)

  it("outlives the loss of Lua's own globals", function()
    gives("{0.5, 2}\n", "load, type, table, print, pcall = 0.5, 2", "local both = { load, type }", "both")
  end)

  it("times a line", function()
    local output = piped("%time local n = xpu.parallel_reduce(4, function(i) return i end); n", "%timeit n = n + 1",
      "n > 11")
    support.matches(output, "^10\ntime: [%d.]+ %a?s, 1 launch", "\ntime: median .*, best .*, of %d+ runs\ntrue\n$")
  end)

  it("gives help on names and on variables", function()
    support.matches(piped("?zeros", "local a = xpu.ones(1)", "a.sum?", "?a", "exit", "error()"),
      "^xpu.zeros%(", "\nArray:sum%(axis%)\n", "\nArray\n.*cumsum[^\n]*\n[^\n]*\n$")
    gives("f is a function, defined at stdin:1\nt is a table: {1}\n", "function f() end t = { 1 }", "?f", "t?")
  end)

  it("shows tables and matrices, abridged", function()
    gives('{1, "a\\n", [true] = {}, ["b c"] = 2, t = <cycle>}\n'
      .. "xpu.array f64[0..1][2] on cpu\n  1  0.333333\n  0       -20\n",
      "t = { 1, 'a\\n', ['b c'] = 2, [true] = {} } t.t = t", "t",
      "m = xpu.zeros(xpu.range(0, 1), 2) m[0] = { 1, 1 / 3 } m[1][2] = -20", "m")
    local output = piped("t = {} for i = 1, 1e5 do t[i] = { i, ('x'):rep(1000) } end", "t", "xpu.zeros(1000, 1000)")
    support.matches(output, "99980 more", "%(1000 bytes%)", "  0 +%.%.%. +0")
    assert.is_true(#output < 4000)
  end)
end)

describe("the REPL on a terminal", function()
  it("edits, completes and remembers #once", function()
    local folder <close> = support.temp_dir()
    local env = { XPU_HISTORY = folder.path .. "/history" }
    do
      local terminal <close> = open_repl(env)
      assert.equal("12", enter(terminal, "2\1" .. "1"))
      enter(terminal, "local velocity = xpu.zer\t(2, xpu.struct({ { speed = 'f64' } }))")
      assert.equal("{2}\t0.0", enter(terminal, "veloc\t.sha\t, velocity[1].spe\t"))
      terminal:press("velocity:s\t\t")
      terminal:expect("slice +std +sum *\n" .. PROMPT)
      terminal:press(CTRL_C)
      terminal:expect("\n" .. PROMPT)
      assert.equal("file", enter(terminal, "io.type(io.open('Makef\t))"))
      terminal:press("for i = 1, 2 do -- twice\r")
      terminal:expect("%.%.%.> ")
      assert.equal("1\n2", enter(terminal, "print(i) end"))
      assert.equal(0, terminal:finish())
    end
    local terminal <close> = open_repl(env)
    support.matches(enter(terminal, UP), "\n1\n2$")
  end)

  it("stops an endless kernel at Ctrl-C, and loses no variable", function()
    local terminal <close> = open_repl()
    enter(terminal, "local x = xpu.zeros(4)")
    enter(terminal, "function wait(i) while x[i] == 0 do end end")
    enter(terminal, "x:fill(1) xpu.parallel_for(4, wait) x:fill(0);")
    for _ = 1, 2 do
      terminal:press("local kept = 7 print('go' .. 'ing') xpu.parallel_for(4, wait) xpu.sync()\r")
      terminal:expect("going\n")
      require("system").sleep(0.3)
      terminal:press(CTRL_C)
      terminal:expect("interrupted.-\n" .. PROMPT)
    end
    assert.equal("28.0", enter(terminal, "xpu.parallel_reduce(4, function(i) return x[i] + kept end)"))
  end)

  it("stops Lua at Ctrl-C, in coroutines, reads and loops around pcall too #once", function()
    local terminal <close> = open_repl()
    enter(terminal, "local function spin() print('go' .. 'ing') while true do end end")
    for _, code in ipairs({ "spin()", "coroutine.wrap(spin)()", "print('go' .. 'ing') io.read()",
      "while true do coroutine.resume(coroutine.create(spin)) end", "while true do pcall(spin) end" }) do
      terminal:press(code .. "\r")
      terminal:expect("going\n")
      if code:find("pcall") then
        terminal:press(CTRL_C)
        terminal:expect("going\n")
      end
      require("system").sleep(0.1)
      terminal:press(CTRL_C)
      terminal:expect("interrupted.-\n" .. PROMPT)
    end
    terminal:press("if true then\r")
    terminal:expect("%.%.%.> ")
    terminal:press(CTRL_C)
    terminal:expect(PROMPT)
    assert.equal("function", enter(terminal, "type(spin)"))
  end)

  it("runs a pasted block as one entry #once", function()
    local terminal <close> = open_repl()
    support.matches(enter(terminal, "\27[200~local a = 1\r  + 2\rlocal b = a\r\rb * 2\27[201~"), "\n6$")
    assert.equal("3", enter(terminal, "b"))
  end)

  it("reads plain lines where there is no readline #once", function()
    local hide = "require('xpu.core').intrinsics.terminal.load_readline = function() end"
    local terminal <close> = open_terminal({ XPU, "-e", hide, "-i" })
    terminal:expect("install GNU readline.-" .. PROMPT)
    assert.equal("3", enter(terminal, "local a = 3; a"))
    require("system").sleep(0.1)
    terminal:press("dropped" .. CTRL_C)
    terminal:expect(PROMPT)
    assert.equal("3", enter(terminal, "a"))
    assert.equal(0, terminal:finish())
  end)

  it("declares readline as its headers do #once", function()
    if not require("lfs").attributes("/usr/include/readline/readline.h") then
      assert.is_nil(os.getenv("CI"))
      return pending("readline's headers are not installed")
    end
    support.command({ "sh", "-c", "${CC:-cc} -Isrc -fsyntax-only tests/readline_declarations.c" })
  end)
end)

describe("stock Lua #once", function()
  it("runs kernels at its prompt, and prints what xpu returns", function()
    local terminal <close> = open_terminal({ support.lua, "-i", "-l", "xpu" })
    for _, case in ipairs({
      { "a = xpu.zeros(1e6, 'i32') xpu.parallel_for(#a, function(i) a[i] = i end) return a",
        "i32%[1000000%] on cpu {1, 2, 3, %.%.%., 999998, 999999, 1000000}" },
      { "a.shape, a.bounds, xpu.devices()", "{1000000}\t{xpu.range%(1, 1000000%)}\t{.*cpu, .*lua}" },
      { "xpu.struct({ { x = 'f64' } })(2), xpu.complex(1, 2)", "{x = 2.0}\t1.0%+2.0i" },
      { "e = xpu.queue():record() e:wait() return e, (xpu.progress(3))", "event %(done%)\txpu.progress: 0 of 3" },
      { "xpu.stats()", "launches = 1" },
      { "xpu.inspect(3, function(i) a[i] = 0 end)", "notes = %[%[\n.*owned.*source = .* bytes%)" },
      { "xpu.help(xpu.dot)", "xpu.dot%(x, y%)" },
    }) do
      terminal:expect("> $")
      terminal:press(case[1] .. "\r")
      terminal:expect(case[2])
    end
  end)
end)

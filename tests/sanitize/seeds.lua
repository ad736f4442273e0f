-- Writes the fuzzers' first inputs. Takes a folder, and the Lua files whose bytecode is wanted.
local support = require("tests.support")
local xpu = require("xpu")

for k = 2, #arg do
  support.write(("%s/bytecode/%d"):format(arg[1], k), string.dump(assert(loadfile(arg[k])), k % 2 == 0))
end
local Inner = xpu.struct({ { flag = "bool" }, { near = { "i16", 2, 2 } } })
for k, element in ipairs({ "f64", "u8", "bool", "c64", Inner, xpu.struct({ { x = "f32" }, { inner = Inner } }) }) do
  xpu.save(("%s/npy/%d"):format(arg[1], k), xpu.zeros(2, k - 1, element))
end

std = "lua54"
max_line_length = 120
include_files = { "lua/**/*.lua", "lua/bin/*", "tests/**/*.lua", "examples/*.lua", "rockspec/*", ".busted",
  ".luacheckrc" }
files["lua/xpu/definitions/"] = { unused = false, unused_args = false }
files["tests/**/*_spec.lua"] = { std = "+busted" }
ignore = { "211/_ENV" } -- Every global is a use of it.
files["tests/sanitize/scarcity.lua"] = { std = "+busted" }

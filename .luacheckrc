std = "lua54"
max_line_length = 120
include_files = { "lua/**/*.lua", "tests/**/*.lua", "examples/*.lua", "rockspec/*", ".busted", ".luacheckrc" }
files["tests/**/*_spec.lua"] = { std = "+busted" }

-- How the benchmarks write their figures: tables in Markdown.
local report = {}

function report.duration(seconds)
  if seconds < 1e-7 then return ("%.0f ns"):format(seconds * 1e9) end
  return seconds < 1e-3 and ("%.3g µs"):format(seconds * 1e6) or ("%.3g ms"):format(seconds * 1e3)
end

--- A ratio that misses its target is bold.
function report.judged(ratio, target)
  return (ratio < (target or 0) and "**%.2fx**" or "%.2fx"):format(ratio)
end

function report.geometric_mean(ratios)
  local sum = 0
  for _, ratio in ipairs(ratios) do sum = sum + math.log(ratio) end
  return math.exp(sum / #ratios)
end

function report.print_row(...) print("| " .. table.concat({ ... }, " | ") .. " |") end

function report.print_head(title, ...)
  print(("\n### %s\n"):format(title))
  report.print_row(...)
  print("|---" .. ("|--:"):rep(select("#", ...) - 1) .. "|")
end

return report

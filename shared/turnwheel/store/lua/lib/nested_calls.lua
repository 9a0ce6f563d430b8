-- A cell's calls have no entries of their own, so its result says which it made and how they ended.
local events = require('events')
local records = require('records')

local MOST_KINDS, MOST_INPUTS, INPUT_BYTES = 20, 5, 100
local nested_calls = {}

function nested_calls.brief_input(turn, receipt)
  local edited = records.edited_input(turn, receipt)
  local data = edited and ',"input":' .. edited .. '}' or events.data_at(turn, receipt.call_event)
  local _, start = data:find(',"input":', 1, true)
  if #data - start - 1 <= INPUT_BYTES then return data:sub(start + 1, -2) end
  -- The last character may have been cut in two.
  return data:sub(start + 1, start + INPUT_BYTES):gsub('[\192-\255][\128-\191]*$', '') .. '...'
end

-- The calls by tool and status, in order of first appearance, and how many each tool had.
local function group(turn, cell)
  local kinds, by_label, totals = {}, {}, {}
  for index = 1, cell.calls do
    local receipt = records.child_of(turn, cell, index)
    local label = receipt.name .. ' ' .. receipt.status
    if receipt.edited then label = prose.EDITED_CALL:format(label, nested_calls.brief_input(turn, receipt)) end
    -- A cell can invent any number of names, but none of those calls starts.
    if #kinds >= MOST_KINDS and not by_label[label] and receipt.status == 'failed' and not receipt.started then
      label = prose.OTHER_REFUSED_CALLS
    end
    if not by_label[label] then
      by_label[label] = {label = label}
      kinds[#kinds + 1] = by_label[label]
    end
    table.insert(by_label[label], receipt)
    totals[receipt.name] = (totals[receipt.name] or 0) + 1
  end
  return kinds, totals
end

-- Where one tool's calls ended in different ways, inputs tell which of them did not complete.
function nested_calls.describe(turn, cell)
  local kinds, totals = group(turn, cell)
  local described, room = {}, MOST_INPUTS
  for position, kind in ipairs(kinds) do
    described[position] = kind.label .. ' (' .. #kind .. ')'
    if room > 0 and kind[1].status ~= 'completed' and #kind < totals[kind[1].name] then
      local inputs = {}
      for index = 1, math.min(#kind, room) do inputs[index] = nested_calls.brief_input(turn, kind[index]) end
      room = room - #inputs
      if #inputs < #kind then inputs[#inputs + 1] = '...' end
      described[position] = prose.CALLS_WITH_INPUTS:format(described[position], table.concat(inputs, ' '))
    end
  end
  return table.concat(described, ', ')
end

return nested_calls

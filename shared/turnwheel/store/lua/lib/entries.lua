-- The transcript entries that scripts write, and what they read of others. turnwheel/transcript/entries.py defines
-- them all. An entry is JSON, and `fields` are some of its members.
local entries = {}

local function entry(kind, id_name, id, fields)
  return '{"kind":"' .. kind .. '","' .. id_name .. '":"' .. id .. '",' .. fields .. '}'
end

function entries.result(receipt, fields)
  return entry('result', 'receipt_id', receipt.id, fields)
end

function entries.update(receipt, input, fields)
  local named = '"name":' .. encode(receipt.name) .. (input and ',"input":' .. input or '')
  return entry('update', 'receipt_id', receipt.id, named .. ',' .. fields)
end

function entries.steering(turn, fields)
  return entry('steering', 'turn_id', turn.id, fields)
end

-- It names no provider, so every model is sent it as plain text. `text` is escaped for JSON.
function entries.interrupted_response(step, text)
  return entry('response', 'receipt_id', step.id, '"provider":"","model":' .. encode(step.name)
    .. ',"stop":"interrupted","text":"' .. text .. '","calls":[],"native":[]')
end

function entries.kind(stored)
  return stored:match('^{"kind":"(%a+)"')
end

-- The id of the turn that begins with this entry, if one does.
function entries.turn_begun_by(stored)
  local kind, id = stored:match('^{"kind":"(%a+)","turn_id":"([%w_]*)"')
  return (kind == 'input' or kind == 'resumption') and id
end

-- An input's last member.
function entries.content_of(input)
  return input:sub(input:find('"content":', 1, true), -2)
end

return entries

-- Replies with each of a turn's receipts as {id, record, late result, payment}.
local records = require('records')

local turn = records.callers_turn(args.turn)
if not turn then return false end
local found = {}
for _, field in ipairs(call('HKEYS', turn.key)) do
  local suffix = field:match('^receipt(.*)')
  if suffix then
    found[#found + 1] =
      {turn.id .. suffix, unpack(call('HMGET', turn.key, field, 'late' .. suffix, 'payment' .. suffix))}
  end
end
return found

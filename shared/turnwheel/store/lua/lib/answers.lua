-- The answer to a call whose tool started a job and returned `Deferred`. It may come before the call waits for it.
local records = require('records')
local updates = require('updates')

local answers = {}

function answers.keep_early(turn, receipt, result, whole_result)
  call('HSET', turn.key, records.field_of(turn, 'answer', receipt.id), result)
  if whole_result then call('HSET', turn.key, records.field_of(turn, 'whole', receipt.id), whole_result) end
end

-- Gives the result that came early, if one did, and the whole of it for a cell.
function answers.take_early(turn, receipt)
  if not receipt.answer then return nil end
  local fields = {records.field_of(turn, 'answer', receipt.id), records.field_of(turn, 'whole', receipt.id)}
  local found = call('HMGET', turn.key, unpack(fields))
  call('HDEL', turn.key, unpack(fields))
  return unpack(found)
end

function answers.keep_late(turn, receipt, result)
  updates.keep_late_result(turn, receipt, '{"status":"completed","result":' .. result .. '}')
end

return answers

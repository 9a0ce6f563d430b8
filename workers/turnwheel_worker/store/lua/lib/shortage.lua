-- What becomes of work that is due while Redis's memory is exhausted. Whatever has begun may finish.
local chores = require('chores')
local flow = require('flow')
local memory = require('memory')
local queues = require('queues')
local receipts = require('receipts')
local turns = require('turns')

local PAUSE = 500
local shortage = {}

-- Gives true if the receipt may start. Otherwise it has been closed, or put off while memory is being freed.
function shortage.admits(turn, receipt)
  if not memory.is_exhausted() or (receipt.kind ~= 'step' and receipt.started) then return true end
  if chores.note('expire', 'all') then
    queues.send_at(receipt, now + PAUSE, 'worker')
    return false
  end
  if receipt.kind ~= 'step' then
    receipt.phase = 'held'
    -- The turn goes on to its next step and ends there, so the calls that are running keep their results.
    receipts.close_call(turn, receipt, 'cancelled', encode(prose.NOT_STARTED:format(prose.OUT_OF_MEMORY)))
    flow.join(turn, receipt)
  else
    turns.stop_before(turn, receipt, {status = 'incomplete', stop_reason = 'out_of_memory'})
  end
  return false
end

return shortage

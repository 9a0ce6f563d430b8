-- Approves, denies or answers a waiting call of a turn or its sub-agents.
-- The same decision again is harmless; another is refused.
local flow = require('flow')
local queues = require('queues')
local receipts = require('receipts')
local records = require('records')
local saving = require('saving')
local tree = require('tree')

local named = records.callers_turn(args.turn)
if not named then return false end
local turn, receipt = records.locate(args.receipt)
if not receipt or not tree.is_within(turn, named) then return {'not_found'} end

-- `reason` is a JSON string, or nil. A client denies its own tool's call to report a failure.
local function denial(reason)
  local lead = receipt.waits_for == 'answer' and prose.CLIENT_FAILED or prose.DENIED
  return reason and receipts.joined(encode(lead .. ': '), reason) or encode(lead .. '.')
end

local decision = args.decision
if receipt.decision then
  local earlier = receipt.decision
  if earlier.verdict ~= decision.verdict or earlier.digest ~= decision.digest then
    return {'already_decided', earlier.verdict}
  end
elseif receipt.phase ~= 'waiting' then
  return {'not_waiting', receipt.status}
elseif args.settles and args.settles ~= receipt.waits_for then
  return {'wrong_decision', receipt.waits_for}
else
  decision.at = now
  receipt.decision = decision
  if decision.verdict == 'approved' then
    receipts.leave_phase(turn, receipt)
    receipt.status = 'queued'
    queues.send(turn, receipt)
  else
    local outcome, result = 'completed', payload(args.result)
    if decision.verdict == 'denied' then outcome, result = 'failed', denial(result) end
    receipts.close_call(turn, receipt, outcome, result, outcome == 'completed' and payload(args.whole_result))
    flow.join(turn, receipt)
  end
end
saving.save()
return {'decided'}

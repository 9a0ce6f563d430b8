-- Approves, denies or answers a waiting call of a turn or its sub-agents.
-- The same decision again is harmless; another is refused.
local answers = require('answers')
local flow = require('flow')
local queues = require('queues')
local receipts = require('receipts')
local records = require('records')
local saving = require('saving')
local tree = require('tree')

local named = records.callers_turn(args.turn)
if not named then return false end
local turn, receipt = records.locate(args.receipt)
if not turn then return {'absent'} end
if not receipt or not tree.is_within(turn, named) then return {'not_found'} end

-- `reason` is a JSON string, or nil. A client denies its own tool's call to report a failure.
local function denial(reason)
  local lead = receipt.waits_for == 'answer' and prose.CLIENT_FAILED or prose.DENIED
  return reason and receipts.joined(encode(lead .. ': '), reason) or encode(lead .. '.')
end

local decision, result, whole_result = args.decision, payload(args.result), payload(args.whole_result)

local function approve()
  receipts.leave_phase(turn, receipt)
  receipt.status = 'queued'
  if args.input then
    call('HSET', turn.key, records.field_of(turn, 'edited', receipt.id), payload(args.input))
    receipt.edited, receipt.other_fingerprint = true, receipt.fingerprint and args.fingerprint
  end
  queues.send(turn, receipt)
end

local function settle()
  if decision.verdict == 'denied' then
    receipts.close_call(turn, receipt, 'failed', denial(result))
  else
    receipts.close_call(turn, receipt, 'completed', result, whole_result)
  end
  flow.join(turn, receipt)
end

-- A tool that has started may have started a job, whose answer is kept apart from any approval before it.
local may_have_job = receipt.kind == 'call' and receipt.started and (receipt.phase or receipt.status == 'unknown')
local is_job_answer = decision.verdict == 'answered' and (may_have_job or receipt.answer)
-- A second approver may deny too late. The model must not be told that the job has failed, while it runs on.
local is_late_denial = receipt.has_job and receipt.decision and not args.settles
local slot = (is_job_answer or receipt.has_job and decision.verdict ~= 'approved') and 'answer' or 'decision'
local earlier = receipt[slot]
decision.at = now
if is_late_denial then
  return {'already_decided', 'approved, and has started a job'}
elseif earlier then
  if earlier.verdict ~= decision.verdict or earlier.digest ~= decision.digest then
    return {'already_decided', earlier.verdict}
  end
elseif receipt.phase == 'waiting' then
  if args.settles and args.settles ~= receipt.waits_for then return {'wrong_decision', receipt.waits_for} end
  receipt[slot] = decision
  if decision.verdict == 'approved' then approve() else settle() end
elseif is_job_answer and receipt.phase then
  receipt.answer = decision
  answers.keep_early(turn, receipt, result, whole_result)
elseif is_job_answer and not receipt.late then
  receipt.answer = decision
  answers.keep_late(turn, receipt, result)
else
  return {'not_waiting', receipt.status}
end
saving.save()
return {'decided'}

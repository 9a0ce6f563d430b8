-- Acts on one timer. Any of them may be stale or handed out twice, so each checks its subject first.
local fleet = require('fleet')
local flow = require('flow')
local gates = require('gates')
local models = require('models')
local queues = require('queues')
local receipts = require('receipts')
local records = require('records')
local recovery = require('recovery')
local saving = require('saving')
local tenancy = require('tenancy')
local turns = require('turns')

fleet.clear_timer(args.timer)
local pool_kind, name = args.timer:match('^(%S+) (.*)$')
local let_through = ({gate = gates.let_through, quota = tenancy.let_in})[pool_kind]
if let_through then
  let_through(name)
  saving.save()
  return 1
end

local kind, id, detail, note = args.timer:match('^(%S+) (%S+) ?(%S*) ?(%S*)$')
local turn, receipt = records.locate(id)
if not turn or turn.state.ended then return 0 end

local function is_due(due)
  if due > now then fleet.set_timer(due, args.timer) end
  return due <= now
end

if kind == 'deadline' then
  if not turn.state.started then
    local step = records.latest_step(turn)
    if not (step and models.has_waited_too_long(turn, step)) then return 0 end
    -- So that its input is in the history.
    turns.start(turn, step)
  elseif not (turn.state.deadline and is_due(turn.state.deadline)) then
    return 0
  end
  turns.finish(turn, {status = 'incomplete', stop_reason = 'timeout_seconds'}, prose.OUT_OF_TIME)
elseif kind == 'due' then
  if not (turn.state.due and is_due(turn.state.due)) or records.is_deleted(turn.state) then return 0 end
  turns.line_up(turn)
elseif not receipt then
  return 0
elseif kind == 'send' and receipt.phase == 'timer' and not receipt.held and is_due(receipt.due) then
  queues.withdraw(receipt)
  -- Asked here as well as at the claim, so that waiting out an outage takes no task.
  if receipt.kind ~= 'step' or models.choose(turn, receipt) then queues.send(turn, receipt) end
elseif kind == 'wait' and receipt.phase == 'waiting' then
  local result = receipts.unclaimed_result(receipt, prose.NO_DECISION:format(receipt.waits_for))
  receipts.close_call(turn, receipt, receipt.has_job and 'unknown' or 'failed', result)
  flow.join(turn, receipt)
elseif kind == 'lost' and records.holds(receipt, detail) then
  fleet.tally('takeover')
  recovery.recover(turn, receipt, prose.WORKER_LOST, {lost = true, beside_calls = note == 'beside_calls'})
elseif kind == 'resend' and receipt.phase == 'sent' and not receipt.held and receipt.sent == tonumber(detail) then
  queues.send_first(turn, receipt)
elseif kind == 'reroute' and receipt.phase == 'sent' and receipt.sent == tonumber(detail) then
  local main = queues.main(receipt.queue)
  -- It has waited for a worker that has its tool, and need not wait as long again.
  if main == receipt.queue then receipt.stranded_at = receipt.sent end
  queues.withdraw(receipt)
  receipt.queue = main ~= receipt.queue and main or constant.TOOLS_QUEUE
  queues.send(turn, receipt)
else
  return 0
end
saving.save()
return 1

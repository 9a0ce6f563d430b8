-- The calls of a response or a cell: recording them, sending them a stage at a time, and their join.
local answers = require('answers')
local children = require('children')
local events = require('events')
local fleet = require('fleet')
local queues = require('queues')
local receipts = require('receipts')
local records = require('records')
local spend = require('spend')
local status = require('status')
local tree = require('tree')
local turns = require('turns')
local unknowns = require('unknowns')

-- One event describes all the calls of a stage that wait, so a stage ends once their inputs have this many bytes.
local MOST_WAITING_BYTES = 1024 * 1024
local flow = {}

-- A call counts in its own turn and in each above it. Gives the limit that it passes, if any.
local function count_call(turn, would_run)
  local passed
  for each in tree.upwards(turn) do
    local state = each.state
    state.calls = state.calls + 1
    if would_run and state.max_calls and state.calls > state.max_calls then
      state.out_of_calls, passed = true, state.max_calls
    end
  end
  return passed
end

local function is_out_of_calls(turn)
  for each in tree.upwards(turn) do
    if each.state.out_of_calls then return true end
  end
end

-- Closes a call that is due but must not start, and says whether it did.
-- A sub-agent goes on while its root has a message to read, but may not keep that waiting for a decision.
local function refuse(turn, receipt)
  if turn.state.unread or receipt.waits_for and not receipt.decision and spend.root_of(turn).state.unread then
    receipts.close_call(turn, receipt, 'cancelled', encode(prose.NOT_STARTED:format(prose.STEERED)))
  elseif unknowns.is_repeated_by(turn, receipt) then
    receipts.close_call(turn, receipt, 'failed', encode(prose.REPEATS_UNKNOWN_CALL))
  end
  return not receipt.phase
end

-- A long list may come in parts, where `skipped` says how many calls came before. Each is recorded only once.
function flow.add_calls(turn, parent, calls, skipped)
  parent.next, parent.calls = parent.next or 1, parent.calls or 0
  local recorded = parent.calls - parent.next + 1
  for position = recorded - (skipped or 0) + 1, #calls do
    local planned = calls[position]
    parent.calls = parent.calls + 1
    local receipt = records.add_receipt(turn, parent.id .. '-' .. parent.calls, planned.receipt)
    receipt.status, receipt.phase, receipt.created = 'queued', 'held', now
    receipt.nested = parent.kind == 'cell' or nil
    receipt.input_bytes = receipt.waits_for and #payload(planned.input)
    receipt.call_event = events.emit(turn, 'tool.call', '{"receipt_id":"' .. receipt.id .. '","name":'
      .. encode(receipt.name) .. ',"input":' .. payload(planned.input) .. '}')
    if planned.schema then call('HSETNX', turn.key, 'schema-' .. receipt.name, payload(planned.schema)) end
    local passed_limit = count_call(turn, not (planned.status or turn.state.unread))
    if turn.state.unread then
      refuse(turn, receipt)
    elseif planned.status then
      receipts.close_call(turn, receipt, planned.status, payload(planned.result))
    elseif passed_limit then
      receipts.close_call(turn, receipt, 'cancelled', encode(prose.OUT_OF_CALLS:format(passed_limit)))
    elseif planned.child then
      local refusal = children.plan(turn, receipt, planned.child)
      if refusal then receipts.close_call(turn, receipt, 'failed', encode(refusal)) end
    end
  end
end

local function await_decisions(turn, waiting, patience)
  local state, described = turn.state, {}
  for position, receipt in ipairs(waiting) do
    receipt.status, receipt.phase, receipt.waiting_at = 'waiting', 'waiting', now
    fleet.set_timer(now + (patience or state.waiting_time), 'wait ' .. receipt.id)
    described[position] =
      '{"waits_for":"' .. receipt.waits_for .. '",' .. events.data_at(turn, receipt.call_event):sub(2)
  end
  status.count_waiting(turn, #waiting)
  local data = '{"status":"waiting","calls":[' .. table.concat(described, ',') .. ']}'
  for each in tree.upwards(turn) do
    if not each.state.ended then events.emit_with_webhook(each, 'turn.waiting', data) end
  end
end

-- The next calls that may run together: neighbouring parallel ones, or one sequential one.
local function take_stage(turn, parent)
  local stage, waiting_bytes = {}, 0
  parent.stage = parent.next
  while parent.next <= parent.calls do
    local receipt = records.child_of(turn, parent, parent.next)
    if receipt.phase then
      if #stage > 0 and not (receipt.parallel and stage[1].parallel) or waiting_bytes >= MOST_WAITING_BYTES then
        break
      end
      if not refuse(turn, receipt) then
        receipt.group = stage[1] and stage[1].group or parent.next
        stage[#stage + 1], waiting_bytes = receipt, waiting_bytes + (receipt.input_bytes or 0)
      end
    end
    parent.next = parent.next + 1
  end
  return stage
end

-- Sends the parent's next stage as a group or, when none is left, the body of their chord.
function flow.advance(turn, parent)
  local stage, waiting = take_stage(turn, parent), {}
  parent.open = #stage
  for _, receipt in ipairs(stage) do
    if receipt.kind == 'agent' then
      children.start(turn, receipt)
    elseif receipt.waits_for then
      waiting[#waiting + 1] = receipt
    else
      queues.send(turn, receipt)
    end
  end
  if turn.planned then children.keep_plans(turn) end
  if #waiting > 0 then await_decisions(turn, waiting) end
  if #stage > 0 then return end

  parent.stage = nil
  if parent.kind == 'cell' then
    parent.round = parent.round + 1
    queues.send(turn, parent)
  elseif is_out_of_calls(turn) then
    turns.finish(turn, {status = 'incomplete', stop_reason = 'max_tool_calls'})
  else
    turns.send_step(turn)
  end
end

-- The chord's join, for a call of the running stage that has just closed.
function flow.join(turn, receipt)
  local parent = records.parent_of(turn, receipt)
  parent.open = parent.open - 1
  if parent.open == 0 then flow.advance(turn, parent) end
end

-- The join for a sub-agent's call, once its child has ended.
function flow.after_child(child)
  local turn, receipt = children.report(child)
  if turn then flow.join(turn, receipt) end
end

-- Asked again as a call is about to start, since it may have waited long. If it must not, its turn goes on.
function flow.admits(turn, receipt)
  if receipt.started then return true end
  receipt.phase = receipt.phase or 'held'
  if not refuse(turn, receipt) then return true end
  flow.join(turn, receipt)
  return false
end

-- For a claimed call whose approval function has said that it must wait. Its tool has not been entered.
function flow.await_approval(turn, receipt)
  receipts.leave_phase(turn, receipt)
  receipt.waits_for, receipt.attempt, receipt.started = 'approval', 0, nil
  if flow.admits(turn, receipt) then await_decisions(turn, {receipt}) end
end

-- For a claimed call whose tool has started a job.
function flow.await_job(turn, receipt, patience)
  receipt.waits_for, receipt.has_job = 'answer', true
  local result, whole_result = answers.take_early(turn, receipt)
  if result then
    receipts.close_call(turn, receipt, 'completed', result, whole_result)
    flow.join(turn, receipt)
  else
    receipts.leave_phase(turn, receipt)
    await_decisions(turn, {receipt}, patience)
  end
end

return flow

-- A sub-agent's call. It has no task: its child is created by the script that reaches the call, and the script
-- that ends the child closes the call. So each happens once, and the parent holds no slot in between.
local events = require('events')
local receipts = require('receipts')
local records = require('records')
local spend = require('spend')
local tree = require('tree')
local turns = require('turns')

local children = {}

-- Keeps what the child will be made of. `child` is from core/turn/children.py. Gives a refusal, if there is one.
function children.plan(turn, receipt, child)
  local root = spend.root_of(turn).state
  if (turn.state.depth or 0) >= constant.DEEPEST_CHILD then return prose.TOO_DEEP:format(constant.DEEPEST_CHILD) end
  if (root.descendants or 0) >= constant.MOST_CHILDREN then
    return prose.TOO_MANY_AGENTS:format(constant.MOST_CHILDREN)
  end
  root.descendants = (root.descendants or 0) + 1
  for name, position in pairs(child.fields) do child.fields[name] = payload(position) end
  turn.planned = turn.planned or {}
  turn.planned[receipt.id] = child
end

-- After a stage has been sent: stores the plans of the children that have yet to wait for the calls before them.
function children.keep_plans(turn)
  for id, child in pairs(turn.planned) do
    call('HSET', turn.key, records.field_of(turn, 'plan', id), encode(child))
  end
  turn.planned = nil
end

local function take_plan(turn, receipt)
  local child = turn.planned and turn.planned[receipt.id]
  if child then
    turn.planned[receipt.id] = nil
    return child
  end
  local field = records.field_of(turn, 'plan', receipt.id)
  child = cjson.decode(call('HGET', turn.key, field))
  call('HDEL', turn.key, field)
  return child
end

function children.start(turn, receipt)
  local child, parent = take_plan(turn, receipt), turn.state
  local state = child.state
  state.parent, state.call, state.root = turn.id, receipt.id, parent.root or turn.id
  state.scope, state.depth = child.id, (parent.depth or 0) + 1
  state.tenant, state.labels = parent.tenant, parent.labels
  state.roots_session_scope = parent.session and parent.scope or parent.roots_session_scope
  state.waiting_time = state.waiting_time or parent.waiting_time
  -- Written at once, since this very script may hand the child's first step to its worker.
  local fields = {}
  for name, value in pairs(child.fields) do fields[#fields + 1], fields[#fields + 2] = name, value end
  call('HSET', key.turn .. child.id, unpack(fields))
  turns.create(child.id, state, {})
  tree.add_child(turn, child.id)

  receipt.phase, receipt.status, receipt.child = 'joining', 'running', child.id
  receipt.attempt, receipt.started = 1, now
  events.emit(turn, 'agent.started', encode({receipt_id = receipt.id, name = receipt.name, turn_id = child.id}))
end

-- Closes the call of a child that has just ended. Gives the parent and the call, unless that was closed already.
function children.report(child)
  local turn, receipt = records.locate(child.state.call)
  if not (receipt and receipt.phase) then return end
  local state = child.state
  if state.status == 'completed' then
    receipts.close_call(turn, receipt, 'completed', child.answer, child.whole_answer)
  else
    local cause = state.error and state.error.message:gsub('%.$', '')
      or state.status == 'cancelled' and prose.AGENT_CANCELLED or prose.AGENT_AT_LIMIT:format(state.stop_reason)
    receipts.close_call(turn, receipt, 'failed', tree.failure_of(child, cause))
  end
  return turn, receipt
end

return children

-- Adding a caller's message to a session's running turn.
local celery = require('celery')
local entries = require('entries')
local events = require('events')
local flow = require('flow')
local receipts = require('receipts')
local records = require('records')
local sessions = require('sessions')
local transcript = require('transcript')
local turns = require('turns')
local unread = require('unread')

-- Past either, a message is queued as a turn of its own.
local MOST_MESSAGES, MOST_UNREAD_BYTES = 256, 4 * 1024 * 1024
local steering = {}

-- The turn that a request with this state and input would steer, if any.
function steering.target(state, input)
  local line = call('LRANGE', key.pending .. state.scope, 0, 1)
  local turn = #line == 1 and records.turn(line[1])
  if not turn or turn.state.terms ~= state.terms or turn.state.has_output then return nil end
  local is_full = (turn.state.steered or 0) >= MOST_MESSAGES
    or turn.state.unread and turn.state.unread.bytes + #input > MOST_UNREAD_BYTES
  return not is_full and not sessions.is_superseded(turn) and turn or nil
end

-- From the last to the first, so that no join starts a call that is about to be cancelled.
-- A sub-agent is a running call, so of its own calls only those that wait are.
local function cancel_unstarted(turn, parent, tasks)
  for index = parent.calls or 0, parent.stage or 1, -1 do
    local receipt = records.child_of(turn, parent, index)
    local phase = receipt.phase
    local child = phase and receipt.child and records.turn(receipt.child)
    if child then
      if child.state.status == 'waiting' then cancel_unstarted(child, records.latest_step(child), tasks) end
    elseif phase and receipt.started then
      cancel_unstarted(turn, receipt, tasks)
    elseif phase == 'waiting' or phase and not turn.state.parent then
      receipts.abort(turn, receipt, prose.STEERED, tasks)
      if phase ~= 'held' then flow.join(turn, receipt) end
    end
  end
  return tasks
end

-- `input` is the entry that the message would have had as a turn. `request_key` is what will find it again.
function steering.steer(turn, state, input, request_key)
  local messages = turns.steering_messages(turn)
  messages[request_key] = state.fingerprint
  call('HSET', turn.key, 'steering', encode(messages))
  call('SET', request_key, turn.id)
  turn.state.steered = (turn.state.steered or 0) + 1

  local content = entries.content_of(input)
  unread.add(turn, entries.steering(turn, content))
  transcript.store_media(turn, args.media)
  local request_id = encode(state.request_id or cjson.null)
  events.emit(turn, 'turn.steered', '{"request_id":' .. request_id .. ',' .. content .. '}')
  local step = records.latest_step(turn)
  if step then celery.revoke(cancel_unstarted(turn, step, {})) end
end

return steering

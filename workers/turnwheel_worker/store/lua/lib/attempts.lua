-- Recording what one attempt at a model response has produced: its deltas, entries, events and spend.
local events = require('events')
local spend = require('spend')
local transcript = require('transcript')

local attempts = {}

-- Takes the part of `deltas` that follows on from what is stored, so sending some again adds nothing.
-- Gives how many bytes of the attempt's text are stored.
function attempts.add_deltas(turn, step, deltas)
  local state = turn.state
  if not state.streamed or state.streamed.token ~= step.token then
    events.close_draft(turn)
    state.streamed = {token = step.token, closed = 0}
  end
  local stored = state.streamed.closed + events.draft_size(turn)
  for _, delta in ipairs(deltas or {}) do
    if delta.start > stored then break end
    local text = payload(delta.text):sub(stored - delta.start + 1)
    if text ~= '' then
      if delta.opens and delta.start == stored then events.close_draft(turn) end
      events.extend_draft(turn, step, delta.type, text)
      stored = stored + #text
    end
  end
  return stored
end

-- For an attempt that has ended, well or badly. `attempt` is an `Attempt` of store/grants.py.
function attempts.record(turn, step, attempt)
  for _, entry in ipairs(attempt.entries or {}) do transcript.append(turn, payload(entry), payload(attempt.said)) end
  attempts.add_deltas(turn, step, attempt.deltas)
  events.close_draft(turn)
  turn.state.streamed = nil
  for _, event in ipairs(attempt.events or {}) do events.emit(turn, event.type, payload(event.data)) end
  if attempt.first_entry then call('HSET', key.trimmed .. turn.state.scope, step.name, attempt.first_entry) end
  if attempt.progress then call('HSET', turn.key, 'progress', payload(attempt.progress)) end
  spend.add(turn, step.name, 'spent', attempt.spent)
  spend.add(turn, step.name, 'estimated', attempt.estimated)
  step.estimate, step.asked = nil, payload(attempt.asked)
end

return attempts

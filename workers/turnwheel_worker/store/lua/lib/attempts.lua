-- Recording what one attempt at a model response has produced: its deltas, entries, events and spend.
local events = require('events')
local spend = require('spend')
local transcript = require('transcript')

local attempts = {}

-- Deltas are numbered within a claim, so that sending some again adds nothing.
function attempts.add_deltas(turn, deltas, token)
  if not deltas then return end
  local writer, count = (call('HGET', turn.key, 'streamed') or ''):match('^(%x+) (%d+)$')
  local streamed = writer == token and tonumber(count) or 0
  for _, delta in ipairs(deltas) do
    if delta.number > streamed then
      events.emit(turn, delta.type, payload(delta.data))
      streamed = delta.number
    end
  end
  call('HSET', turn.key, 'streamed', token .. ' ' .. streamed)
end

-- For an attempt that has ended, well or badly. `attempt` is an `Attempt` of store/grants.py.
function attempts.record(turn, step, attempt)
  attempts.add_deltas(turn, attempt.deltas, args.token)
  for _, entry in ipairs(attempt.entries or {}) do transcript.append(turn, payload(entry)) end
  for _, event in ipairs(attempt.events or {}) do events.emit(turn, event.type, payload(event.data)) end
  if attempt.first_entry then call('HSET', key.trimmed .. turn.state.scope, step.name, attempt.first_entry) end
  if attempt.progress then call('HSET', turn.key, 'progress', payload(attempt.progress)) end
  spend.add(turn, step.name, 'spent', attempt.spent)
  spend.add(turn, step.name, 'estimated', attempt.estimated)
  step.estimate = nil
end

return attempts

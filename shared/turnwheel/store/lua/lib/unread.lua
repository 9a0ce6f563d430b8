-- Steering messages that the model has yet to read. They wait in their turn's record, and enter the transcript when
-- its next step is claimed or when it ends, whichever comes first.
local transcript = require('transcript')

local unread = {}

function unread.add(turn, entry)
  local waiting = turn.state.unread or {count = 0, bytes = 0}
  waiting.count, waiting.bytes = waiting.count + 1, waiting.bytes + #entry
  turn.state.unread = waiting
  call('HSET', turn.key, 'unread-' .. waiting.count, entry)
end

function unread.enter(turn)
  for number = 1, turn.state.unread.count do
    transcript.append(turn, call('HGET', turn.key, 'unread-' .. number))
    call('HDEL', turn.key, 'unread-' .. number)
  end
  turn.state.unread = nil
end

return unread

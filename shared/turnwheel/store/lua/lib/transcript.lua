-- Adding to a transcript, and to the media that it names. turnwheel/transcript/entries.py defines the entries.
local transcript = {}

-- Gives the entry's position.
function transcript.append(turn, entry)
  return call('RPUSH', key.transcript .. turn.state.scope, entry) - 1
end

-- A turn's input waits in its own record until the turns before it have said all they will.
function transcript.append_input(turn)
  turn.state.turn_from = transcript.append(turn, call('HGET', turn.key, 'input'))
  call('HDEL', turn.key, 'input')
end

-- The one kind of entry that scripts make, since it is they that close calls. `fields` is a JSON object's members.
function transcript.append_result(turn, receipt, fields)
  transcript.append(turn, '{"kind":"result","receipt_id":"' .. receipt.id .. '",' .. fields .. '}')
end

function transcript.store_media(turn, media)
  for digest, position in pairs(media or {}) do
    call('HSETNX', key.media .. turn.state.scope, digest, payload(position))
  end
end

return transcript

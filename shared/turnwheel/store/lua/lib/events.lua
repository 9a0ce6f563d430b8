-- A turn's events, and the messages that spare its followers from polling.
local records = require('records')

local LARGEST_PUSH = 65536
local events = {}

function events.emit(turn, kind, data)
  local stream = key.events .. turn.id
  if turn.state.readers and not turn.before_news then
    local last = call('XREVRANGE', stream, '+', '-', 'COUNT', 1)[1]
    turn.before_news = last and last[1] or '0-0'
  end
  local cursor = call('XADD', stream, '*', 'type', kind, 'data', data)
  turn.emitted[cursor] = data
  if turn.state.readers then
    turn.news[#turn.news + 1] = '["' .. cursor .. '","' .. kind .. '",' .. data .. ']'
  end
  return cursor
end

function events.emit_with_webhook(turn, kind, data)
  local cursor = events.emit(turn, kind, data)
  if call('HEXISTS', key.meta, 'webhooks') == 1 then
    call('ZADD', key.outbox, now, turn.id .. ' ' .. cursor)
    records.set_field(turn, 'webhook-' .. cursor, '{}')
  end
end

function events.data_at(turn, cursor)
  return turn.emitted[cursor] or call('XRANGE', key.events .. turn.id, cursor, cursor)[1][2][4]
end

-- Whether a client's inbox is connected to this server.
function events.is_heard(inbox)
  return inbox and call('PUBSUB', 'NUMSUB', key.inbox .. inbox)[2] or 0
end

-- Sends what has been emitted to the turn's readers.
function events.push(turn)
  if #turn.news == 0 then return end
  local news = table.concat(turn.news, ',')
  -- Past the limit readers are only woken, and fetch the events at their own pace.
  local message = #news > LARGEST_PUSH and '{"turn":"' .. turn.id .. '"}'
    or '{"turn":"' .. turn.id .. '","after":"' .. turn.before_news .. '","events":[' .. news .. ']}'
  -- Even to one that this server has no subscriber for: after a failover it may be listening on a replica.
  for inbox in pairs(turn.state.readers) do call('PUBLISH', key.inbox .. inbox, message) end
end

return events

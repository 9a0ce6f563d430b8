-- The messages that spare a turn's readers from polling. A client gets one for all that a script has to tell it.
local LARGEST_PUSH = 65536
local turns = {}
local news = {}

-- Notes an event for the turn's readers. `before` gives the cursor that comes before it.
function news.add(turn, before, cursor, kind, data)
  if not turn.news then turns[#turns + 1], turn.news, turn.before_news = turn, {}, before end
  turn.news_size = (turn.news_size or 0) + #data
  if turn.news_size > LARGEST_PUSH then return end
  turn.news[#turn.news + 1] = '["' .. cursor .. '","' .. kind .. '",' .. data .. ']'
end

function news.publish()
  local pushes = {}
  for _, turn in ipairs(turns) do
    local events = table.concat(turn.news, ',')
    -- Past the limit readers are only woken, and fetch the events at their own pace.
    local push = math.max(#events, turn.news_size) > LARGEST_PUSH and '{"turn":"' .. turn.id .. '"}'
      or '{"turn":"' .. turn.id .. '","after":"' .. turn.before_news .. '","events":[' .. events .. ']}'
    for inbox in pairs(turn.state.readers) do
      pushes[inbox] = pushes[inbox] or {}
      table.insert(pushes[inbox], push)
    end
  end
  -- Even to one that this server has no subscriber for: after a failover it may be listening on a replica.
  for inbox, its in pairs(pushes) do
    call(key.publish, key.inbox .. inbox, '[' .. table.concat(its, ',') .. ']')
  end
end

-- Has whoever listens at this inbox look at the turn again.
function news.wake(inbox, turn)
  call(key.publish, key.inbox .. inbox, '{"turn":"' .. turn.id .. '"}')
end

-- Whether a client's inbox is connected to this server.
function news.is_heard(inbox)
  return inbox and call('PUBSUB', key.count_subscribers, key.inbox .. inbox)[2] or 0
end

return news

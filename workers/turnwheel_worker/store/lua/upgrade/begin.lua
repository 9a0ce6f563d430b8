-- Closes a store of format 1 to its old clients and workers, unless one of those workers is still alive.
-- Replies with how many are. With `args.trusting`, any that has not said goodbye counts.
local format1 = require('format1')

local SILENCE_OF_THE_DEAD = 3000
local old = args.old

local function is_alive(worker, heard_at)
  local description = call('HGET', old .. 'roster', worker)
  local is_connected = description and call('PUBSUB', 'NUMSUB', old .. 'presence:' .. worker)[2] > 0
  local allowed = SILENCE_OF_THE_DEAD + (is_connected and cjson.decode(description).freeze_time or 0)
  return args.trusting or now - heard_at < allowed
end

if call('HGET', key.format, 'format') ~= '1' then return 0 end
local alive, workers = 0, call('ZRANGE', old .. 'workers', 0, -1, 'WITHSCORES')
for position = 1, #workers, 2 do
  if is_alive(workers[position], workers[position + 1]) then alive = alive + 1 end
end
if alive > 0 then return alive end

local meta = call('HGETALL', key.format)
call('HSET', key.meta, unpack(meta))
call('HDEL', key.meta, 'format')
call('HSET', key.format, 'format', constant.FORMAT, 'upgrading', 1)

-- Rates were kept as the milliseconds that a request and a token use up.
local rates = call('HGETALL', old .. 'rates')
for position = 1, #rates, 2 do
  local costs = cjson.decode(rates[position + 1])
  call('HSET', key.rates, rates[position], encode({
    requests_per_minute = costs.per_request > 0 and 60000 / costs.per_request or nil,
    tokens_per_minute = costs.per_token > 0 and 60000 / costs.per_token or nil,
  }))
end
-- At once, since an old worker that woke would drop the deliveries of turns that it cannot find.
for _, name in ipairs({'outbox', 'undelivered', 'tally'}) do format1.move(old .. name, key.partition .. name) end
return 0

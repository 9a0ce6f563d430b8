-- Moves what the fleet has left, and opens the store.
local format1 = require('format1')

if call('HDEL', key.format, 'upgrading') == 0 then return 0 end
local old = args.old
format1.move(old .. 'turns:ended', key.turns .. 'ended')
-- An old client's cancel may have added to it meanwhile.
local deliveries = call('ZRANGE', old .. 'outbox', 0, -1, 'WITHSCORES')
for position = 1, #deliveries, 2 do call('ZADD', key.outbox, deliveries[position + 1], deliveries[position]) end
for _, name in ipairs({'outbox', 'tally', 'timers', 'workers', 'roster', 'offers', 'queues', 'rates'}) do
  call('UNLINK', old .. name)
end
call('DEL', key.format)
call('HSET', key.format, 'format', constant.FORMAT)
return 1

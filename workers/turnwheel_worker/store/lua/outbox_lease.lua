-- Says that a sender is alive, and leases it the deliveries that are due. A lease only moves a delivery's
-- due time, so one that its holder neither renews nor settles is simply due again.
-- Replies with each as {turn id, cursor, failed attempts, event type, event data, turn state}.
local records = require('records')

call('HSETNX', key.meta, 'webhooks', 1)
call('HDEL', key.meta, 'webhooks_unserved_since')

local leased = {}
for _, delivery in ipairs(call('ZRANGE', key.outbox, '-inf', now, 'BYSCORE', 'LIMIT', 0, args.count)) do
  local id, cursor = delivery:match('^(%S+) (%S+)$')
  local state, stored = unpack(call('HMGET', key.turn .. id, 'state', 'webhook-' .. cursor))
  local is_kept = state and not records.is_deleted(cjson.decode(state))
  local event = is_kept and call('XRANGE', key.events .. id, cursor, cursor)[1]
  if event then
    local record = cjson.decode(stored or '{}')
    record.lease = args.lease
    call('HSET', key.turn .. id, 'webhook-' .. cursor, encode(record))
    call('ZADD', key.outbox, now + args.lease_time, delivery)
    leased[#leased + 1] = {id, cursor, record.attempts or 0, event[2][2], event[2][4], state}
  else
    call('ZREM', key.outbox, delivery)
  end
end
return leased

-- Records how a leased delivery went: `delivered`, or an `error` and perhaps a `retry_in`. With neither it is
-- still being sent, and its lease is renewed. Replies 1 if the delivery has now failed for good.
local fleet = require('fleet')

local FAILURES_KEPT = 10000

local delivery, turn_key, field = args.turn .. ' ' .. args.cursor, key.turn .. args.turn, 'webhook-' .. args.cursor
local record = cjson.decode(call('HGET', turn_key, field) or '{}')

-- It has arrived, whoever holds the lease by now.
if args.delivered then
  if call('ZREM', key.outbox, delivery) + call('ZREM', key.undelivered, delivery) > 0 then
    fleet.tally('webhook delivered')
  end
  call('HDEL', turn_key, field)
  return 0
end

if record.lease ~= args.lease then return 0 end
if not args.error then
  call('ZADD', key.outbox, 'XX', now + args.lease_time, delivery)
  return 0
end

record.lease, record.attempts, record.error = nil, (record.attempts or 0) + 1, args.error
call('HSET', turn_key, field, encode(record))
-- A retry that the turn would not live to see would be dropped without a trace.
local time_left = call('PTTL', turn_key)
if args.retry_in and (time_left < 0 or args.retry_in < time_left) then
  call('ZADD', key.outbox, now + args.retry_in, delivery)
  return 0
end

call('ZREM', key.outbox, delivery)
call('ZADD', key.undelivered, now, delivery)
call('ZREMRANGEBYRANK', key.undelivered, 0, -FAILURES_KEPT - 1)
call('PEXPIRE', key.undelivered, call('HGET', key.meta, 'turn_retention'))
fleet.tally('webhook failed')
return 1

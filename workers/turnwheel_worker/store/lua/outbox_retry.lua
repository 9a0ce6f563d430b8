-- Puts a failed delivery back into the outbox, with all its attempts before it. One that is there already
-- stays as it is, so this is safe to repeat.
local delivery, turn_key = args.turn .. ' ' .. args.cursor, key.turn .. args.turn
if call('EXISTS', turn_key) == 0 then return 'not_found' end
if call('ZSCORE', key.outbox, delivery) then return 'queued' end
if not call('ZSCORE', key.undelivered, delivery) then return 'not_found' end
if call('HEXISTS', key.meta, 'webhooks') == 0 then return 'off' end
call('ZREM', key.undelivered, delivery)
call('HSET', turn_key, 'webhook-' .. args.cursor, '{}')
call('ZADD', key.outbox, now, delivery)
return 'queued'

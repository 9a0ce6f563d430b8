-- Forgets the deliveries of turns that are gone, and turns webhooks off once no sender has been seen for
-- `abandon_time`. Replies with the number of deliveries which that dropped, or false if it was not time.
local SAMPLE = 1000

for _, name in ipairs({key.outbox, key.undelivered}) do
  for _, delivery in ipairs(call('ZRANDMEMBER', name, SAMPLE)) do
    if call('EXISTS', key.turn .. delivery:match('^%S+')) == 0 then call('ZREM', name, delivery) end
  end
end

if not args.abandon_time or call('HEXISTS', key.meta, 'webhooks') == 0 then return false end
-- Counted from when a worker first noticed, so that time in which the whole fleet was down proves nothing.
call('HSETNX', key.meta, 'webhooks_unserved_since', now)
if now - call('HGET', key.meta, 'webhooks_unserved_since') < args.abandon_time then return false end
local dropped = call('ZCARD', key.outbox)
call('HDEL', key.meta, 'webhooks', 'webhooks_unserved_since')
call('UNLINK', key.outbox)
return dropped

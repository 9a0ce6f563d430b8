-- Sends an errand or, without its arguments, checks on one. Replies 'taken', 'queued', 'lost', or 'unwanted' while
-- no live worker offers its kind.
--
-- An errand is a hash of its arguments, its Celery message and the worker that has taken it. Its reply is a list of
-- pieces, which the caller pops. The last piece deletes the hash, and all expires if the caller has died.
local celery = require('celery')

local SILENCE = 2500
local errand, queue = key.errand .. args.id, key.celery .. args.queue

if call('EXISTS', key.reply .. args.id) == 1 then return 'taken' end
local message, worker = unpack(call('HMGET', errand, 'message', 'worker'))
local is_new = not message
if is_new then
  if not args.arguments then return 'lost' end
  message = celery.errand_message(args.id, args.queue)
  call('HSET', errand, 'message', message, 'arguments', payload(args.arguments))
end
call('PEXPIRE', errand, args.life)
if worker then
  return now - tonumber(call('ZSCORE', key.workers, worker) or 0) < SILENCE and 'taken' or 'lost'
end

-- A worker may have died between popping the message and taking the errand.
if is_new or not call('LPOS', queue, message) then call('LPUSH', queue, message) end
if call('PTTL', queue) < args.life then call('PEXPIRE', queue, args.life) end
for _, offer in ipairs(call('ZRANGE', key.offers, now - SILENCE, '+inf', 'BYSCORE')) do
  if call('SISMEMBER', key.offer .. offer, args.queue) == 1 then return 'queued' end
end
return 'unwanted'

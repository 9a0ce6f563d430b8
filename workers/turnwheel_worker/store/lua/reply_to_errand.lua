-- Adds a piece to an errand's reply. Replies with how many are unread, or with nothing if the caller has gone.
-- Without a piece it only counts, for a worker that waits until the caller has caught up.
local LIFE = 10000
local errand, reply = key.errand .. args.id, key.reply .. args.id

if call('EXISTS', errand) == 0 then return false end
if args.piece and tonumber(call('HGET', errand, 'pieces') or 0) == args.number then
  call('RPUSH', reply, payload(args.piece))
  call('PEXPIRE', reply, LIFE)
  if args.is_last then
    call('DEL', errand)
  else
    call('HSET', errand, 'pieces', args.number + 1)
    call('PEXPIRE', errand, LIFE)
  end
end
return call('LLEN', reply)

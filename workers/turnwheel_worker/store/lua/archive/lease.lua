-- Replies 1 if a batch is due for the archive. If `args.takes`, it is leased by giving each subject a new score, and
-- the reply is {that stamp, {subject, its score before, ...}}.
local memory = require('memory')

local LEASE_TIME = 30000
-- From this share of maxmemory, nothing waits longer than a moment.
local HURRY_FROM, HURRIED_WAIT = 0.5, 1000
local GATHERING_TIME = 2000
-- Few, since their batch may have been too large to copy in time.
local MOST_LAPSED = 10

-- It may have been deleted, or be in use again.
for _, subject in ipairs(call('ZRANGE', key.retried, 0, MOST_LAPSED)) do
  if not call('ZSCORE', key.archivable, subject) then call('ZREM', key.retried, subject) end
end

local wait, is_new = unpack(call('HMGET', key.meta, 'archive_after', 'archive_is_new'))
wait = tonumber(wait or 0)
local used, limit = memory.measure()
if limit > 0 and used + memory.reserved() > limit * HURRY_FROM then wait = math.min(wait, HURRIED_WAIT) end
local most_lapsed = math.min(args.most, MOST_LAPSED)
local due = call('ZRANGE', key.archivable, -now, '(0', 'BYSCORE', 'LIMIT', 0, most_lapsed, 'WITHSCORES')
for position = 1, #due, 2 do call('ZADD', key.retried, 'NX', now, due[position]) end
-- Until the first scan is over, a scope does not know all the turns that it must stay for.
if #due == 0 and not is_new then
  due = call('ZRANGE', key.archivable, 0, now - wait, 'BYSCORE', 'LIMIT', 0, args.most, 'WITHSCORES')
end

if not args.takes then
  local is_worth_a_batch = #due == 2 * args.most or #due > 0 and due[2] + wait + math.min(wait, GATHERING_TIME) <= now
  return is_worth_a_batch and 1 or 0
end
-- When the lease lapses. No other score is negative, or has a fraction.
local stamp = string.format('-%.0f.%03d', now + LEASE_TIME, math.max(microseconds % 1000, 1))
for position = 1, #due, 2 do call('ZADD', key.archivable, stamp, due[position]) end
return {stamp, due}

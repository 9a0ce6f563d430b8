-- Stands in for the heartbeat of a worker that is computing, and too busy to send its own.
local description = call('HGET', key.roster, args.worker)
if not description then return 0 end

local worker = cjson.decode(description)
call('ZADD', key.workers, now, args.worker)
call('ZADD', key.offers, now, worker.offer)
call('PEXPIRE', key.offer .. worker.offer, args.offer_time)
for _, queue in ipairs(worker.queues) do call('ZADD', key.queues, now, queue) end
return 1

-- Publishes what a worker offers and, the first time, its part of the fleet's policy. Replies with the store's id.
local fleet = require('fleet')

fleet.publish_policy(args.policy)
call('HSETNX', key.meta, 'id', args.new_store_id)
-- Again, in case the cluster has lost it.
if args.partitions then call('HSETNX', key.format, 'partitions', args.partitions) end
if args.rates then
  call('DEL', key.rates)
  for model, rates in pairs(args.rates) do call('HSET', key.rates, model, encode(rates)) end
end

local offer = args.description.offer
for _, name in ipairs(args.names) do call('SADD', key.offer .. offer, name) end
call('PEXPIRE', key.offer .. offer, args.offer_time)
for name, document in pairs(args.publications) do
  call('HSET', key.offer .. offer .. ':says', name, payload(document))
  call(args.first and 'HSET' or 'HSETNX', key.published, name, payload(document))
end
call('PEXPIRE', key.offer .. offer .. ':says', args.offer_time)
call('PEXPIRE', key.published, args.toolset_time)
call('SET', key.toolset .. args.toolset_digest, payload(args.toolset), 'PX', args.toolset_time)
call('HSET', key.roster, args.worker, encode(args.description))
call('ZADD', key.workers, 'NX', now, args.worker)
return call('HGET', key.meta, 'id')

-- With `args.id`, makes that the fleet's archive unless it has one. Replies with the fleet's {id, location},
-- and with the one id that all its workers would give an archive that they took over.
local chores = require('chores')
local fleet = require('fleet')

if args.claim then call('HSETNX', key.meta, 'archive_claim', args.claim) end
if args.id and (call('HGET', key.meta, 'archive') or args.id) == args.id then
  fleet.publish_policy(args.policy)
  call('HSET', key.format, 'has_archive', 1)
  call('HSET', key.meta, 'archive_location', args.location)
  -- The scan that applies a retention also finds what ended before there was an archive.
  if call('HSETNX', key.meta, 'archive', args.id) == 1 then
    call('HSET', key.meta, 'archive_is_new', 1)
    chores.leave('expire', 'all', {})
  end
end
return call('HMGET', key.meta, 'archive', 'archive_location', 'archive_claim')

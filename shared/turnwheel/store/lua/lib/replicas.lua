-- How many replicas must confirm a write: all of them, because any one may be promoted.
--
-- A replica that leaves may be the new primary already, with this server yet to hear of it. So the count comes
-- down only after a while, and never to zero: without a replica, work stops rather than becoming unsafe.
local fleet = require('fleet')

local replicas = {}
local REPLICA_PATIENCE = 10000
local LONGEST_LAG_SECONDS = 2

-- Where INFO says nothing, workers are told the number, and pass it on to the callers that are not.
local function as_told()
  if args.worker and args.fixed_replicas then call('HSET', key.meta, 'replicas', args.fixed_replicas) end
  return tonumber(args.fixed_replicas or call('HGET', key.meta, 'replicas'))
end

-- Gives how many are online, or nil if nobody can tell.
function replicas.count()
  local online = tonumber(fleet.server_value('replication', 'connected_slaves') or '')
  if not online then return as_told() end
  -- One that a service counts without describing it must be waited for too.
  for described in (online > 0 and fleet.server_info('replication') or ''):gmatch('\nslave%d+:([^\n]*)') do
    local state, lag = described:match('state=(%a+)') or 'online', tonumber(described:match('lag=(%d+)')) or 0
    if state ~= 'online' or lag > LONGEST_LAG_SECONDS then online = online - 1 end
  end
  local known = call('HMGET', key.meta, 'replicas', 'replicas_seen', 'replication_id')
  if online == 0 and tonumber(known[1] or 0) == 0 then return 0 end
  local id = fleet.server_value('replication', 'master_replid') or ''
  if online >= tonumber(known[1] or 0) or id ~= known[3] or now - known[2] > REPLICA_PATIENCE then
    call('HSET', key.meta, 'replicas', math.max(online, 1), 'replicas_seen', now, 'replication_id', id)
  end
  return online
end

-- `args.replicas` is how many the caller will WAIT for. Gives the right number, if that is another.
function replicas.correction()
  if args.fixed_replicas then return nil end
  local needed = tonumber(call('HGET', key.meta, 'replicas') or 0)
  return needed ~= (args.replicas or 0) and needed or nil
end

-- A write that changes nothing, so that the WAIT behind a repeat covers the original. A cluster replicates no PUBLISH.
function replicas.cover_original()
  if key.is_sharded then call('HSET', key.meta, 'touched', 1) else call('PUBLISH', key.inbox, '') end
end

return replicas

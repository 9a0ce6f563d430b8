-- What belongs to no one turn: timers, counts for metrics, and what Redis and the workers say of themselves.
local chores = require('chores')

local OFFER_LIFE = 15000
local fleet = {}

function fleet.set_timer(due, timer)
  call('ZADD', key.timers, due, timer)
end

function fleet.clear_timer(timer)
  call('ZREM', key.timers, timer)
end

function fleet.tally(name)
  call('HINCRBY', key.tally, name, 1)
end

local sections = {}

-- Some managed services refuse INFO to scripts, and the caller then brings it. Empty if neither may ask.
function fleet.server_info(section)
  local info = args.info or sections[section] or redis.pcall('INFO', section)
  sections[section] = type(info) == 'string' and info or ''
  return sections[section]
end

-- One of its values, or nil. A pattern alone would take longer to find it than INFO takes to run.
function fleet.server_value(section, name)
  local info = fleet.server_info(section)
  local _, colon = info:find('\n' .. name .. ':', 1, true)
  return colon and info:match('^[^\r\n]*', colon + 1)
end

-- Differs after a restart, a failover or a slot's move. The heartbeat's note of it may be from before that.
function fleet.server_id()
  return fleet.server_value('server', 'run_id') or call('HGET', key.meta, 'server')
end

-- An offer is the set of things that some workers can do. This gives the keys of those whose workers are alive.
function fleet.live_offers()
  local offers = call('ZRANGE', key.offers, now - OFFER_LIFE, '+inf', 'BYSCORE')
  for position, digest in ipairs(offers) do offers[position] = key.offer .. digest end
  return offers
end

-- The first to use a store marks it. A setting that is `given` replaces the fleet's; a default only fills a gap.
function fleet.publish_policy(policy)
  call('HSETNX', key.format, 'format', constant.FORMAT)
  for name, value in pairs(policy.given or {}) do
    local before = tonumber(call('HGET', key.meta, name))
    if name:find('_retention$') and before and value ~= before then chores.leave('expire', 'all', {}) end
    call('HSET', key.meta, name, value)
  end
  for name, value in pairs(policy.defaults) do call('HSETNX', key.meta, name, value) end
end

return fleet

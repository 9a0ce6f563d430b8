-- A session that is built over several scripts, in `args.scope`, and is given the name `args.session` by the last.
-- Until then nobody can see it, and it expires soon if its builder is lost.
local fleet = require('fleet')
local lifetimes = require('lifetimes')
local memory = require('memory')
local records = require('records')
local replicas = require('replicas')
local turns = require('turns')

local PATIENCE = 600000
local staging = {}

local session_key = turns.session_key(args.tenant, args.session)
local staged_keys = {key.origin .. args.scope, unpack(turns.scope_keys({scope = args.scope}))}

function staging.give_up(outcome)
  call('UNLINK', unpack(staged_keys))
  return outcome
end

-- Gives the reply that ends the building, if the name is taken or Redis has no room for `size` more bytes.
function staging.obstacle(origin, size)
  if records.is_being_deleted(args.tenant) then return staging.give_up('tenant_being_deleted') end
  local named = call('GET', session_key)
  if named then
    replicas.cover_original()
    if named == args.scope then return 'done' end
    return staging.give_up(call('HGET', key.origin .. named, 'from') == origin and 'done' or 'session_exists')
  end
  if args.only_if_known or not memory.has_room_for(size) then return staging.give_up('memory_full') end
end

function staging.pause()
  for _, name in ipairs(staged_keys) do call('PEXPIRE', name, PATIENCE) end
  return 'more'
end

function staging.publish(origin)
  if call('HEXISTS', key.meta, 'session_retention') == 0 then fleet.publish_policy(args.policy) end
  call('HSET', key.origin .. args.scope, 'from', origin)
  call('SET', session_key, args.scope)
  turns.fall_idle(args, lifetimes.policy().session)
  return 'done'
end

return staging

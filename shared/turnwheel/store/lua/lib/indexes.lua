-- The sorted sets that listings read. `saving` keeps them up to date, so no transition has to.
--
-- A turn is in the set for its status, and in one for that status and each of its facets: its tenant, its agent and
-- each label, the last two both within the tenant and across all. A call that is waiting or unknown is in a set
-- for that, and in its tenant's. Only what belongs to ended turns expires, so the two kinds never share a set.
local budget = require('budget')
local lifetimes = require('lifetimes')
local records = require('records')

local ENDINGS = {'completed', 'incomplete', 'failed', 'cancelled'}
local FORGOTTEN_AT_ONCE = 10
local indexes = {}

-- A digest, so that names stay short. Readers check each turn that they find, so a collision shows nothing.
local function facet(tenant, text)
  return redis.sha1hex(records.tenants_name(tenant, text)):sub(1, 16)
end

function indexes.tenants_facet(tenant)
  return facet(tenant, '')
end

-- `subject` is a turn's state, or a filter.
function indexes.facets_within(tenant, subject, found)
  if tenant then found[#found + 1] = facet(tenant, '') end
  if subject.agent then found[#found + 1] = facet(tenant, 'agent ' .. subject.agent) end
  for name, value in pairs(subject.labels or {}) do
    found[#found + 1] = facet(tenant, 'label ' .. name .. '=' .. value)
  end
  return found
end

local function facets_of(state)
  local found = indexes.facets_within(nil, state, {})
  return state.tenant and indexes.facets_within(state.tenant, state, found) or found
end

function indexes.turns(status, of_facet)
  return of_facet and key.index .. of_facet .. ':' .. status or key.turns .. status
end

-- `kind` is 'waiting', 'unknown', or 'left' for the unknown calls of turns that have ended.
function indexes.calls(kind, of_facet)
  return key.index .. (of_facet or 'all') .. ':' .. kind .. '-calls'
end

-- A turn's score: when it was submitted, in milliseconds with a fraction.
function indexes.place(state)
  return (state.created * 1000 + (state.micros or 0)) / 1000
end

-- For a change to the turn's entries. It is made when the script saves, which is too late for a loop to stop.
function indexes.charge(state)
  local count = state.agent and 1 or 0
  for _ in pairs(state.labels or {}) do count = count + 1 end
  budget.charge(state.tenant and 2 * count + 1 or count)
end

local function keep(name, retention)
  if retention then call('PEXPIRE', name, retention) end
end

local function on_call_sets(kind, tenants_facet, command, ...)
  call(command, indexes.calls(kind), ...)
  if tenants_facet then call(command, indexes.calls(kind, tenants_facet), ...) end
end

local function update_call(turn, id, receipt, wanted)
  local state = turn.state
  local own = state.tenant and indexes.tenants_facet(state.tenant)
  if receipt.listed then on_call_sets(receipt.listed, own, 'ZREM', id) end
  if receipt.listed == 'unknown' then on_call_sets('left', own, 'ZREM', id) end
  receipt.listed = wanted
  if not wanted then return end
  -- The calls of one response are made in the same millisecond.
  local place = (receipt.created * 1000 + math.min(tonumber(id:match('%d+$')), 999)) / 1000
  on_call_sets(state.ended and 'left' or wanted, own, 'ZADD', place, id)
  if wanted == 'unknown' then
    state.unknown_calls = state.unknown_calls or {}
    table.insert(state.unknown_calls, id:sub(#turn.id + 1))
  end
end

local function leave_unknown_calls(turn, retention)
  local own = turn.state.tenant and indexes.tenants_facet(turn.state.tenant)
  for _, suffix in ipairs(turn.state.unknown_calls) do
    local id = turn.id .. suffix
    local place = call('ZSCORE', indexes.calls('unknown'), id)
    if place then
      on_call_sets('unknown', own, 'ZREM', id)
      on_call_sets('left', own, 'ZADD', place, id)
    end
  end
  on_call_sets('left', own, 'PEXPIRE', retention)
end

local function update_turn(turn)
  local state = turn.state
  local facets, place = facets_of(state), indexes.place(state)
  local retention = state.ended and lifetimes.of_turns()
  for _, each in ipairs(facets) do
    if state.listed then call('ZREM', indexes.turns(state.listed, each), turn.id) end
    call('ZADD', indexes.turns(state.status, each), place, turn.id)
    keep(indexes.turns(state.status, each), retention)
  end
  state.listed = state.status
  if not state.ended then return end

  -- The sets of all unfinished turns are kept by `status`, since transitions count them.
  call('ZADD', indexes.turns(state.status), place, turn.id)
  keep(indexes.turns(state.status), retention)
  if state.unknown_calls then leave_unknown_calls(turn, retention) end
  if #facets == 0 and not state.unknown_calls then return end
  -- By the time that it is to be taken out again, the turn's own record has expired.
  call('HSET', key.indexed, turn.id, encode({
    status = state.status, facets = facets, calls = state.unknown_calls,
    tenant = state.unknown_calls and state.tenant and indexes.tenants_facet(state.tenant),
  }))
  keep(key.indexed, retention)
  state.unknown_calls = nil
end

function indexes.update(turn)
  for id, receipt in pairs(turn.receipts) do
    local status = receipt.status
    local needs_someone = status == 'waiting' or status == 'unknown' and not receipt.reconciled
    local wanted = needs_someone and receipt.kind ~= 'step' and status or nil
    if wanted ~= receipt.listed then update_call(turn, id, receipt, wanted) end
  end
  if turn.state.listed ~= turn.state.status then update_turn(turn) end
end

-- Takes turns that have ended out of every set.
function indexes.forget(ids)
  call('ZREM', key.turns .. 'ended', unpack(ids))
  for _, status in ipairs(ENDINGS) do call('ZREM', indexes.turns(status), unpack(ids)) end
  for position, stored in ipairs(call('HMGET', key.indexed, unpack(ids))) do
    local id, entry = ids[position], stored and cjson.decode(stored)
    if entry then
      for _, each in ipairs(entry.facets) do call('ZREM', indexes.turns(entry.status, each), id) end
      for _, suffix in ipairs(entry.calls or {}) do on_call_sets('left', entry.tenant, 'ZREM', id .. suffix) end
      call('HDEL', key.indexed, id)
      budget.charge((2 + #entry.facets + #(entry.calls or {})) / 8)
    end
  end
end

-- A chore's batch.
function indexes.forget_expired()
  local retention = lifetimes.of_turns()
  while retention and not budget.is_spent() do
    local ids = call('ZRANGE', key.turns .. 'ended', '-inf', now - retention, 'BYSCORE', 'LIMIT', 0, FORGOTTEN_AT_ONCE)
    if #ids == 0 then return true end
    indexes.forget(ids)
    budget.charge(2)
  end
  return not retention
end

return indexes

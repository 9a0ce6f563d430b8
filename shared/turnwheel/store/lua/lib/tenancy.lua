-- How many turns each tenant has in hand, and its quota of them. A turn without a tenant is not counted.
local backlog = require('backlog')
local budget = require('budget')
local fleet = require('fleet')
local queues = require('queues')

-- The field that has the sum over all tenants. No tenant has this name.
local ALL = ''
local tenancy = {}

local function count_of(kind, tenant)
  return tonumber(call('HGET', key.tenancy .. kind, tenant)) or 0
end

local function add(kind, tenant, change)
  if call('HINCRBY', key.tenancy .. kind, tenant, change) <= 0 then call('HDEL', key.tenancy .. kind, tenant) end
end

-- Gives true if the turn has just stopped being one of this kind.
local function count(state, kind, is_one)
  is_one = is_one and true or nil
  if state.counted[kind] == is_one then return false end
  state.counted[kind] = is_one
  add(kind, state.tenant, is_one and 1 or -1)
  if kind == 'active' then add(kind, ALL, is_one and 1 or -1) end
  return not is_one
end

local function is_at_quota(tenant, kind)
  local most = call('HGET', key.quota .. tenant, 'max_' .. kind)
  return most and count_of(kind, tenant) >= tonumber(most)
end

local function pool_of(tenant)
  return 'quota:' .. tenant
end

local function let_run(turn, step)
  turn.state.has_place = true
  count(turn.state, 'running', true)
  queues.send(turn, step)
end

-- Sends the first steps of held turns, as far as the tenant's quota allows.
function tenancy.let_in(tenant)
  local pool = pool_of(tenant)
  while backlog.exists(pool) and not is_at_quota(tenant, 'running') do
    if budget.is_spent() then return fleet.set_timer(now, 'quota ' .. tenant) end
    local turn, step = backlog.first(pool)
    budget.charge(4)
    if turn then
      queues.withdraw(step)
      let_run(turn, step)
    end
  end
end

-- For a tenant's root turn whose time has come.
function tenancy.send_first_step(turn, step)
  local tenant = turn.state.tenant
  if not (backlog.exists(pool_of(tenant)) or is_at_quota(tenant, 'running')) then return let_run(turn, step) end
  queues.hold(turn, step, pool_of(tenant), 'quota')
  tenancy.let_in(tenant)
end

-- After each change of a turn's status. Sub-agents are never counted by a quota.
function tenancy.recount(turn)
  local state = turn.state
  local is_active = not state.ended and state.status ~= 'waiting'
  state.counted = state.counted or {}
  count(state, 'active', is_active)
  count(state, 'queued', state.status == 'queued' and not state.parent)
  if count(state, 'running', is_active and state.has_place) then tenancy.let_in(state.tenant) end
end

function tenancy.has_full_queue(tenant)
  return is_at_quota(tenant, 'queued')
end

-- Whether it has fewer turns in hand than the average of those who have any. The operator counts as one of them.
function tenancy.is_below_average(tenant)
  local all = call('ZCARD', key.turns .. 'queued') + call('ZCARD', key.turns .. 'running')
  local operators = all - count_of('active', ALL)
  local own = tenant and count_of('active', tenant) or operators
  local parties = math.max(call('HLEN', key.tenancy .. 'active') - 1, 0) + (operators > 0 and 1 or 0)
  return own * parties < all
end

return tenancy

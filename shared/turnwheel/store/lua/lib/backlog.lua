-- Work that is held back from something scarce, and whose turn it is next. A pool is one such thing: the slots of
-- a queue, a model's rate, a tenant's quota.
--
-- Interactive work goes before batch work. Within each, tenants take turns, and each has a line of its own.
-- Within a line, turns that have started take turns, and new ones follow in their order.
local records = require('records')
local spend = require('spend')

local INTERACTIVE, BATCH = 'i', 'b'
-- While both wait, batch work gets about one place in so many.
local BATCH_ONE_IN = 31
-- A line is scored by round, and new turns come after every round.
local NEW_TURNS = 2 ^ 40
local backlog = {}

local function ring(class, pool)
  return key.ring .. class .. pool
end

local function line(class, pool, tenant)
  return key.line .. class .. #pool .. ':' .. pool .. tenant
end

-- Rises within a script too.
local ticks = 0
local function tick()
  ticks = ticks + 1
  return string.format('%.0f', microseconds + ticks)
end

function backlog.is_batch(turn)
  return spend.root_of(turn).state.is_batch
end

function backlog.exists(pool)
  return call('EXISTS', ring(INTERACTIVE, pool), ring(BATCH, pool)) > 0
end

local rounds = {}

-- A turn's receipts take one round each, from the round after the one that is being served.
local function next_round(its_line, turn, receipt)
  -- A step that has booked its share of a rate must use it now, and others are waiting for a probe.
  local is_urgent = receipt.phase == 'sent' and (receipt.booked or receipt.probes)
  if not (turn.state.started or turn.state.parent or is_urgent) then return NEW_TURNS end
  local name = turn.id .. its_line
  if not rounds[name] then
    local present = tonumber(call('ZRANGE', its_line, 0, 0, 'WITHSCORES')[2]) or 0
    rounds[name] = present < NEW_TURNS and present or 0
  end
  rounds[name] = rounds[name] + 1
  return rounds[name]
end

function backlog.add(pool, turn, receipt)
  local class, tenant, at = backlog.is_batch(turn) and BATCH or INTERACTIVE, turn.state.tenant or '', tick()
  local its_line = line(class, pool, tenant)
  call('ZADD', its_line, string.format('%.0f', next_round(its_line, turn, receipt)), at .. ' ' .. receipt.id)
  call('ZADD', ring(class, pool), 'NX', at, tenant)
  receipt.held = {pool = pool, class = class, tenant = tenant, at = at}
end

local function drop(class, pool, tenant, member)
  local its_line = line(class, pool, tenant)
  call('ZREM', its_line, member)
  if call('EXISTS', its_line) == 0 then call('ZREM', ring(class, pool), tenant) end
end

function backlog.remove(receipt)
  local held = receipt.held
  drop(held.class, held.pool, held.tenant, held.at .. ' ' .. receipt.id)
  receipt.held = nil
end

-- Gives the turn and the receipt that are next, or nil. The receipt stays until it is removed.
function backlog.first(pool)
  local classes = tick() % BATCH_ONE_IN == 0 and {BATCH, INTERACTIVE} or {INTERACTIVE, BATCH}
  for _, class in ipairs(classes) do
    local tenant = call('ZRANGE', ring(class, pool), 0, 0)[1]
    if tenant then
      local member = call('ZRANGE', line(class, pool, tenant), 0, 0)[1] or ''
      local turn, receipt = records.locate(member:match('%S*$'))
      if receipt and receipt.held then return turn, receipt end
      -- Someone deleted its keys by hand. That must not block the rest.
      drop(class, pool, tenant, member)
    end
  end
end

-- For the receipt that is first, before it is removed: its tenant goes behind the others.
function backlog.serve(receipt)
  call('ZADD', ring(receipt.held.class, receipt.held.pool), 'XX', tick(), receipt.held.tenant)
end

return backlog

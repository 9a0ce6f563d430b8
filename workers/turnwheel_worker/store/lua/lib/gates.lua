-- Steps that wait for a model, because it is paused or its rate is used up. They go through in the backlog's order.
local accounts = require('accounts')
local backlog = require('backlog')
local fleet = require('fleet')
local outages = require('outages')
local pace = require('pace')
local queues = require('queues')

-- Timers fire about this far apart, so a step may go so much ahead of its share of the rate.
local TICK = 20
-- A pause may end, or a booking shrink, at any time.
local LONGEST_WAIT = 250
-- For one tick. After a pause that makes at most 500 steps a second, which spares the provider a stampede.
local MOST_STEPS, MOST_AFTER_PAUSE = 100, 10
local gates = {}

local function pool_of(account)
  return 'gate:' .. account
end

function gates.has_waiting(account)
  return backlog.exists(pool_of(account))
end

-- The gate opens no sooner than `opens_at`.
function gates.hold(turn, step, reason, opens_at)
  queues.hold(turn, step, pool_of(accounts.of(step)), reason)
  local timer = 'gate ' .. accounts.of(step)
  call('ZADD', key.timers, 'NX', math.min(opens_at, now + LONGEST_WAIT), timer)
  step.due = math.max(tonumber(call('ZSCORE', key.timers, timer)), now)
end

-- Gives when to look again, or nil if nothing waits.
local function send_some(account)
  for count = 1, MOST_STEPS do
    local turn, step = backlog.first(pool_of(account))
    if not turn then return gates.has_waiting(account) and now + TICK or nil end
    if step.paused_at and count > MOST_AFTER_PAUSE then break end
    local free_at = pace.free_at(account)
    if free_at > now + TICK then return free_at - TICK end
    local probe_at = outages.check(step, account)
    -- One that came here for the rate, before the pause, has yet to look at its turn's other models.
    local may_fall_back = turn.state.fallback_models and not step.paused_at
    if probe_at and not may_fall_back then return probe_at end
    if not probe_at then pace.book(turn, step, true) end
    backlog.serve(step)
    queues.withdraw(step)
    queues.send(turn, step)
  end
  return now + TICK
end

function gates.let_through(account)
  local again_at = send_some(account)
  if again_at then fleet.set_timer(math.min(again_at, now + LONGEST_WAIT), 'gate ' .. account) end
end

return gates

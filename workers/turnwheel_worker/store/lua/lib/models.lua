-- Which of its turn's models a step calls, and when.
local accounts = require('accounts')
local events = require('events')
local fleet = require('fleet')
local gates = require('gates')
local outages = require('outages')
local pace = require('pace')
local queues = require('queues')
local turns = require('turns')

-- A step that has several models cannot wait at one's gate. It looks again within a window of time.
local NARROWEST_WINDOW, WIDEST_WINDOW = 250, 3000
-- A crowd widens it, so that the fleet has at most 500 of them a second to look at.
local WINDOW_FOR_EACH = 2
local models = {}

-- Between 0 and 1.
function models.jitter(step)
  return tonumber(redis.sha1hex(step.id .. now):sub(1, 4), 16) / 65536
end

-- The turn's models in order, without those that have failed it for good.
function models.usable(state)
  local usable = {}
  for _, model in ipairs({state.model, unpack(state.fallback_models or {})}) do
    if not (state.ruled_out and state.ruled_out[model]) then usable[#usable + 1] = model end
  end
  return usable
end

-- `code` is the failure of the model that is left, unless that is left because an earlier one is back.
function models.switch(turn, step, model, code)
  if model == step.name then return end
  local state = turn.state
  events.emit(turn, 'model.fallback', encode({receipt_id = step.id, from = step.name, to = model, code = code}))
  step.name, step.booked, step.account = model, nil, nil
  state.fallback, state.fell_back_at = model ~= state.model and model or nil, now
end

-- Its own model first, unless an earlier one has answered since the turn fell back.
local function candidates(turn, step)
  local state = turn.state
  if not state.fallback_models then return {step.name} end
  local usable, first = models.usable(state), step.name
  for _, model in ipairs(usable) do
    if model == step.name then break end
    if outages.has_answered_since(accounts.expected(turn, model), state.fell_back_at) then first = model break end
  end
  local ordered = {first}
  for _, model in ipairs(usable) do
    if model ~= first then ordered[#ordered + 1] = model end
  end
  return ordered
end

local function wait_out_pause(turn, step, probe_at, reason)
  local state = turn.state
  step.paused_at = step.paused_at or now
  -- The time limit bounds an outage. But a root's clock does not start, or one short pause would start a whole batch's.
  if reason == 'provider' and not state.started then
    if state.parent then
      turns.start(turn, step)
    else
      fleet.set_timer(step.paused_at + state.time_left, 'deadline ' .. turn.id)
    end
  end
  accounts.assign(step, accounts.expected(turn, step.name))
  if #models.usable(turn.state) == 1 then return gates.hold(turn, step, reason, probe_at) end
  local crowd = tonumber(call('HGET', key.blocked, reason .. ' ' .. step.name:match('^[^/]*'))) or 0
  local window = math.max(math.min(now - step.paused_at, WIDEST_WINDOW), NARROWEST_WINDOW, crowd * WINDOW_FOR_EACH)
  queues.send_at(step, probe_at + math.floor(models.jitter(step) * window), reason)
end

-- For the first step of a turn that has not started: whether one outage has held it for the turn's whole time limit.
-- If it may yet, the turn's deadline is set for then.
function models.has_waited_too_long(turn, step)
  if step.blocked_by ~= 'provider' then return false end
  local due = math.max(outages.down_since(accounts.of(step)) or now, step.paused_at) + turn.state.time_left
  if due > now then fleet.set_timer(due, 'deadline ' .. turn.id) end
  return due <= now
end

-- Gives the step a model that is not paused. If there is none, puts the step off and gives false.
function models.choose(turn, step)
  local soonest, first_reason
  for _, model in ipairs(candidates(turn, step)) do
    local account = accounts.expected(turn, model)
    local probe_at, reason = outages.check(step, account)
    if not probe_at then
      local code = first_reason and (first_reason == 'rate' and 'provider_rate_limited' or 'provider_unavailable')
      models.switch(turn, step, model, code)
      accounts.assign(step, account)
      step.paused_at = nil
      return true
    end
    soonest, first_reason = math.min(soonest or probe_at, probe_at), first_reason or reason
  end
  -- Whatever failed before the pause was not this request's fault.
  step.failed_at = nil
  wait_out_pause(turn, step, soonest, first_reason)
  return false
end

-- Books the step's share of its model's rate. If that lies ahead, puts the step off and gives false.
function models.book(turn, step)
  if not pace.must_book(step) then return true end
  local free_at = pace.free_at(accounts.of(step))
  -- Those at the gate wait for the probe, so it must not wait behind them.
  if free_at > now or (gates.has_waiting(accounts.of(step)) and not step.probes) then
    gates.hold(turn, step, 'rate', free_at)
    return false
  end
  pace.book(turn, step)
  return true
end

return models

-- Keeping the whole fleet within the rates that the operator has set for a model.
local MEMORY = 60000
local NEW_TURN_HORIZON = 2000
local pace = {}

local function next_free(model)
  return math.max(tonumber(call('GET', key.pace .. model)) or 0, now)
end

local function book_until(model, time)
  call('SET', key.pace .. model, string.format('%.0f', time), 'PX', time - now + MEMORY)
end

-- The milliseconds of the model's allowance that a request uses up, or nil when it has no rates.
local function time_cost(model, tokens)
  local rates = call('HGET', key.rates, model)
  if not rates then return nil end
  rates = cjson.decode(rates)
  local per_request = rates.requests_per_minute and 60000 / rates.requests_per_minute or 0
  local per_token = rates.tokens_per_minute and 60000 / rates.tokens_per_minute or 0
  return math.ceil(math.max(per_request, per_token * tokens))
end

-- When this step may call its model, or nil for now. `jitter` gives a number between 0 and 1.
function pace.book(turn, step, jitter)
  local cost = not step.booked and time_cost(step.name, turn.state.tokens)
  if not cost then return nil end
  local free_at = next_free(step.name)
  -- New turns may not book far ahead, or a backlog of them would hold up the turns that have started.
  if not turn.state.started and free_at > now + NEW_TURN_HORIZON then
    step.backoff = math.min((step.backoff or 250) * 2, 60000)
    return free_at - NEW_TURN_HORIZON + math.floor(jitter(step) * step.backoff)
  end
  step.booked = cost
  book_until(step.name, free_at + cost)
  return free_at > now and free_at or nil
end

-- A booking is made on an estimate; this corrects it to what the provider counted.
function pace.settle(turn, step, tokens)
  turn.state.tokens = tokens
  local cost = step.booked and time_cost(step.name, tokens)
  if cost then book_until(step.name, math.max(next_free(step.name) + cost - step.booked, now)) end
  step.booked = nil
end

return pace

-- Keeping the whole fleet within the rates that the operator has set for a model. Each key has them to itself.
local accounts = require('accounts')

local MEMORY = 60000
-- So much of the rate can be made up for, when steps were waiting and a timer was late.
local CATCH_UP = 100
local pace = {}

local function booked_until(account)
  return tonumber(call('GET', key.pace .. account)) or 0
end

function pace.free_at(account)
  return math.max(booked_until(account), now)
end

local function book_until(account, time)
  call('SET', key.pace .. account, string.format('%.0f', time), 'PX', time - now + MEMORY)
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

-- Whether the step has yet to book its share of a rate.
function pace.must_book(step)
  return not step.booked and call('HEXISTS', key.rates, step.name) == 1
end

function pace.book(turn, step, has_waited)
  local cost = not step.booked and time_cost(step.name, turn.state.tokens)
  if not cost then return end
  local account = accounts.of(step)
  step.booked = cost
  book_until(account, math.max(booked_until(account), now - (has_waited and CATCH_UP or 0)) + cost)
end

-- A booking is made on an estimate; this corrects it to what the provider counted.
function pace.settle(turn, step, tokens)
  turn.state.tokens = tokens
  local cost = step.booked and time_cost(step.name, tokens)
  if cost and cost ~= step.booked then
    book_until(accounts.of(step), math.max(pace.free_at(accounts.of(step)) + cost - step.booked, now))
  end
  step.booked = nil
end

return pace

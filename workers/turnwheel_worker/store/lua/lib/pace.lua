-- Keeping the whole fleet within the rates that the operator has set for a model. Each key has them to itself.
local accounts = require('accounts')

local MEMORY = 60000
-- So much of the rate can be made up for, when steps were waiting and a timer was late.
local CATCH_UP = 100
-- News of another partition's booking is up to this old when it is read, and as much again when it is passed on.
local NEWS_AGE = 500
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

-- The operator's key is shared by all partitions. Each counts the milliseconds that it has booked, as "+model", and
-- has given back, as "-model". The others add the difference to their own bookings.
local function count_for_neighbours(step, cost)
  if key.is_sharded and not step.account then
    call('HINCRBY', key.bookings, (cost < 0 and '-' or '+') .. step.name, math.abs(cost))
  end
end

-- `totals` has each "+model partition" and "-model partition".
function pace.note_neighbours(totals)
  if not next(totals) then return end
  local costs = {}
  for field, total in pairs(totals) do
    local more = total - (call('HGET', key.others_bookings, field) or 0)
    if more > 0 then
      call('HSET', key.others_bookings, field, string.format('%.0f', total))
      local sign, model = field:match('^(.)(.*) %d+$')
      costs[model] = (costs[model] or 0) + (sign == '+' and more or -more)
    end
  end
  -- They were made since the last news, so time that went unused here meanwhile has paid for them.
  local since = math.min(tonumber(call('HGET', key.meta, 'bookings_heard') or now), now) - NEWS_AGE
  for model, cost in pairs(costs) do
    book_until(model, math.max(math.max(booked_until(model), since) + cost, now - NEWS_AGE))
  end
  call('HSET', key.meta, 'bookings_heard', now)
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
  count_for_neighbours(step, cost)
  book_until(account, math.max(booked_until(account), now - (has_waited and CATCH_UP or 0)) + cost)
end

-- A booking is made on an estimate; this corrects it to what the provider counted.
function pace.settle(turn, step, tokens)
  turn.state.tokens = tokens
  local cost = step.booked and time_cost(step.name, tokens)
  if cost and cost ~= step.booked then
    count_for_neighbours(step, cost - step.booked)
    book_until(accounts.of(step), math.max(pace.free_at(accounts.of(step)) + cost - step.booked, now))
  end
  step.booked = nil
end

return pace

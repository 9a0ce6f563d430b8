-- Looking through the queues for work that no message will bring to a worker. What is found becomes a timer.
local chores = require('chores')
local indexes = require('indexes')
local queues = require('queues')

-- For one queue, and for all together.
local BATCH, MOST_FOUND = 500, 2000
local CLAIM_TIME = 1000
local FORGOTTEN_QUEUE_TIME = 15000
local FORGOTTEN_DETOUR_TIME = 5000
local IDLE_DETOUR_TIME = 60000
local sweeps = {}

local found_in_all = 0

local function schedule(receipts, before, kind, due)
  -- At least one, so that the answer holds and every queue moves.
  local most = math.max(math.min(BATCH, MOST_FOUND - found_in_all), 1)
  local found = call('ZRANGE', receipts, '-inf', '(' .. before, 'BYSCORE', 'LIMIT', 0, most, 'WITHSCORES')
  found_in_all = found_in_all + #found / 2
  for position = 1, #found, 2 do
    call('ZADD', key.timers, 'NX', due, kind .. ' ' .. found[position] .. ' ' .. found[position + 1])
  end
  return #found > 0
end

local function reroute(queue)
  return schedule(key.unclaimed .. queue, '+inf', 'reroute', now) or schedule(key.held .. queue, '+inf', 'reroute', now)
end

-- `index` has each queue by when a worker last said that it would serve it.
local function sweep(index, patience, kept_idle, trusted_until)
  local found = call('ZRANGE', index, 0, -1, 'WITHSCORES')
  for position = 1, #found, 2 do
    local queue, named_at = found[position], found[position + 1]
    if math.max(named_at + patience, trusted_until) > now then
      -- Nothing records who popped a message. One that is older than the queue's oldest is not in it.
      schedule(key.unclaimed .. queue, queues.oldest_message_time(queue) or now - 100, 'resend', now + CLAIM_TIME)
      -- Nor who took its bell.
      queues.ring_bell(queue)
    elseif not reroute(queue) and named_at + kept_idle < now then
      -- Nobody serves it, and its work has moved to a queue that somebody does.
      call('ZREM', index, queue)
      call('UNLINK', key.celery .. queue)
    end
  end
end

-- No queue is given up before `trusted_until`.
function sweeps.run(trusted_until)
  sweep(key.queues, FORGOTTEN_QUEUE_TIME, 0, trusted_until)
  sweep(key.detours, FORGOTTEN_DETOUR_TIME, IDLE_DETOUR_TIME, trusted_until)
  chores.advance('forget', 'expired', {}, indexes.forget_expired)
end

return sweeps

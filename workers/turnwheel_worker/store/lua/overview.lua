-- The fleet at one moment, as JSON. Its cost grows with workers and queues, never with the backlog.
local memory = require('memory')
local queues = require('queues')

local function age_of_first(sorted_set)
  local since = call('ZRANGE', sorted_set, 0, '+inf', 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES')[2]
  return since and math.max(now - since, 0) or 0
end

-- A dead worker stays on the roster until another reaps it, which the last one never is.
local function live_workers()
  local live, beats = {}, call('ZRANGE', key.workers, 0, -1, 'WITHSCORES')
  for position = 1, #beats, 2 do
    local id, silence = beats[position], now - beats[position + 1]
    local description = call('HGET', key.roster, id)
    local worker = description and cjson.decode(description)
    local is_heard = worker and silence <= worker.freeze_time
    if is_heard and call('PUBSUB', key.count_subscribers, key.presence .. id)[2] > 0 then
      worker.claims = call('SCARD', key.claims .. id)
      live[id] = worker
    end
  end
  return live
end

local function as_table(name)
  local fields, found = call('HGETALL', name), {}
  for position = 1, #fields, 2 do found[fields[position]] = fields[position + 1] end
  return found
end

local names, backlogs, turns = {}, {}, {}
for _, queue in ipairs({constant.NEW_TURNS_QUEUE, constant.STEPS_QUEUE, constant.TOOLS_QUEUE}) do
  names[queue] = true
end
for _, queue in ipairs(queues.all()) do names[queue] = true end
for queue in pairs(names) do
  -- Not the length of Celery's list, which keeps the messages of cancelled turns until they are popped.
  local backlog = backlogs[queues.main(queue)] or {depth = 0, age = 0}
  backlog.depth = backlog.depth + queues.depth(queue)
  backlog.age = math.max(backlog.age, age_of_first(key.unclaimed .. queue), age_of_first(key.held .. queue))
  backlogs[queues.main(queue)] = backlog
end
for _, status in ipairs({'queued', 'running', 'waiting'}) do turns[status] = call('ZCARD', key.turns .. status) end

local used_memory, most_memory = memory.measure()
return encode({
  workers = live_workers(), queues = backlogs, turns = turns, webhooks = call('ZCARD', key.outbox),
  unarchived = call('ZCARD', key.archivable),
  unarchived_age = math.max(age_of_first(key.archivable), age_of_first(key.retried)),
  erasures = call('ZCARD', key.erasures), erasure_age = age_of_first(key.erasures),
  blocked = as_table(key.blocked), meta = as_table(key.meta), rates = as_table(key.rates),
  used_memory = used_memory, most_memory = most_memory, reserved_memory = memory.reserved(),
})

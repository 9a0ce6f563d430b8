-- Keeps a worker's claims alive, looks for what the fleet has dropped, and hands out the timers that are due.
-- Whatever is found becomes a timer, so each repair is a transition of its own.
local budget = require('budget')
local detours = require('detours')
local fleet = require('fleet')
local recovery = require('recovery')
local replicas = require('replicas')
local sweeps = require('sweeps')

local RECONNECT_TIME = 2000 -- one heartbeat interval, and 1.5 s to come back
local FLEET_SILENCE = 1200
local RETURN_TIME = 5000
local NEWCOMER_TIME = 1000
local SWEEP_INTERVAL = 400
local TIMER_LEASE = 2000
local BATCH = 500

local meta = call('HMGET', key.meta, 'server', 'reap_after', 'swept')
local reap_after = tonumber(meta[2]) or 0
local wake_at = now + args.interval

-- If Redis restarted or failed over, or nobody could reach it, silence proves nothing yet.
local function allow_for_outage()
  local server = fleet.server_value('server', 'run_id') or ''
  -- A new worker has only just enrolled, and cannot tell an outage from a fleet that is dead.
  local rank = args.first and -2 or -1
  local latest = tonumber(call('ZRANGE', key.workers, rank, rank, 'WITHSCORES')[2]) or now
  local changed = meta[1] and meta[1] ~= server
  if changed or now - latest > FLEET_SILENCE then
    reap_after = math.max(reap_after, now + ((changed or not args.first) and RETURN_TIME or NEWCOMER_TIME))
    call('HSET', key.meta, 'reap_after', reap_after)
  end
  if meta[1] ~= server then call('HSET', key.meta, 'server', server) end
end

local function listeners(worker)
  return call('PUBSUB', key.count_subscribers, key.presence .. worker)[2]
end

local function reap_silent_workers()
  local late = call('ZRANGE', key.workers, '-inf', now - RECONNECT_TIME + args.interval, 'BYSCORE', 'WITHSCORES')
  for position = 1, #late, 2 do
    local worker = late[position]
    local allowed = RECONNECT_TIME
    if listeners(worker) > 0 then
      local description = call('HGET', key.roster, worker)
      allowed = (description and cjson.decode(description).freeze_time or args.freeze_time) + args.interval
    end
    local dead_at = math.max(late[position + 1] + allowed, reap_after)
    if dead_at <= now and not budget.is_spent() then
      recovery.dismiss(worker)
    else
      wake_at = math.min(wake_at, dead_at)
    end
  end
end

-- The detours that this worker should serve. Saying so keeps one that has work from being given up.
local function serve_detours()
  local served = {}
  for _, detour in ipairs(args.is_stopping and {} or call('ZRANGE', key.detours, 0, -1)) do
    if detours.is_served_by(detour, args.offer) then
      served[#served + 1] = detour
      if call('EXISTS', key.unclaimed .. detour, key.held .. detour) > 0 then
        call('ZADD', key.detours, now, detour)
      end
    end
  end
  return served
end

local function lease_due_timers()
  local due = call('ZRANGE', key.timers, '-inf', now, 'BYSCORE', 'LIMIT', 0, BATCH)
  for _, timer in ipairs(due) do fleet.set_timer(now + TIMER_LEASE, timer) end
  wake_at = math.min(wake_at, tonumber(call('ZRANGE', key.timers, 0, 0, 'WITHSCORES')[2]) or wake_at)
  return due
end

allow_for_outage()
local online = replicas.count() or 0
local is_short_of_replicas = online < tonumber(args.fixed_replicas or call('HGET', key.meta, 'replicas') or 0)
call('ZADD', key.workers, now, args.worker)
call('ZADD', key.offers, now, args.offer)
for _, queue in ipairs(args.queues or {}) do call('ZADD', key.queues, now, queue) end
local served = serve_detours()
reap_silent_workers()
if now - (tonumber(meta[3]) or 0) >= SWEEP_INTERVAL then
  call('HSET', key.meta, 'swept', now)
  sweeps.run(args.first and math.huge or reap_after)
  call('ZREMRANGEBYSCORE', key.offers, '-inf', now - 60000)
end

local timers = lease_due_timers()
local enrolled = call('HEXISTS', key.roster, args.worker) + call('EXISTS', key.offer .. args.offer) == 2
return {math.max(wake_at - now, 0), listeners(args.worker), enrolled and 1 or 0,
  call('SMEMBERS', key.claims .. args.worker), timers, is_short_of_replicas and 1 or 0, served}

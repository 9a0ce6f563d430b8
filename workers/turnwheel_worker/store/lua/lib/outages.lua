-- What the fleet knows of a model that is failing. A healthy model has no record, and each key has its own.
--
-- A model is paused when several steps in a row fail, or as soon as its provider asks for that. One step at a
-- time then goes through, as a probe, and the first answer ends the pause. The other steps wait on timers.
local accounts = require('accounts')

local FAILURES_TO_PAUSE = 5
local PROBE_INTERVAL = 1000
-- After a probe that has neither failed nor been answered yet.
local SLOW_PROBE_INTERVAL = 3000
-- One reply must not close a model to every turn for long. The next probe will hear if it is still closed.
local LONGEST_PAUSE = 60000
local MEMORY = 120000
local outages = {LONGEST_PAUSE = LONGEST_PAUSE}

local function update(account, ...)
  call('HSET', key.outage .. account, ...)
  call('PEXPIRE', key.outage .. account, MEMORY)
end

-- Gives nil if the step may call this model, or else when the next probe is due and what the pause is for.
function outages.check(step, account)
  local failed_at, probe_at, reason = unpack(call('HMGET', key.outage .. account, 'failed_at', 'probe_at', 'reason'))
  if probe_at and step.probes ~= account then
    if tonumber(probe_at) > now then return tonumber(probe_at), reason end
    step.probes = account
    update(account, 'probe_at', now + SLOW_PROBE_INTERVAL)
  end
  -- Only a request that was made after a failure can show that the model is back.
  step.tests_model = failed_at and true or nil
end

function outages.note_answer(step)
  if not step.tests_model then return end
  step.tests_model, step.probes = nil, nil
  local name = key.outage .. accounts.of(step)
  if call('HDEL', name, 'probe_at', 'reason', 'failures', 'last_failed') + call('EXISTS', name) > 0 then
    call('HSET', name, 'answered_at', now)
  end
end

function outages.has_answered_since(account, time)
  return (tonumber(call('HGET', key.outage .. account, 'answered_at')) or 0) > time
end

-- `reason` is 'rate' or 'provider'. `retry_after` is the pause that the provider asked for, if it did.
function outages.note_failure(step, reason, retry_after)
  local account = accounts.of(step)
  local failures, last_failed, probe_at =
    unpack(call('HMGET', key.outage .. account, 'failures', 'last_failed', 'probe_at'))
  -- One step that fails again and again says little of the model.
  failures = (tonumber(failures) or 0) + (last_failed == step.id and 0 or 1)
  update(account, 'failed_at', now, 'failures', failures, 'last_failed', step.id)

  local is_asked_to_pause = reason == 'rate' or retry_after
  if is_asked_to_pause or step.probes == account or (not probe_at and failures >= FAILURES_TO_PAUSE) then
    local pause = math.min(retry_after or PROBE_INTERVAL, LONGEST_PAUSE)
    if step.probes == account then pause, probe_at = math.max(pause, PROBE_INTERVAL), nil end
    update(account, 'probe_at', math.max(now + pause, tonumber(probe_at) or 0), 'reason', reason)
  end
  step.probes, step.tests_model = nil, nil
end

return outages

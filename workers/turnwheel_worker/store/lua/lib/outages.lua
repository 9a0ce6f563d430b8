-- What the fleet knows of a model that is failing. A healthy model has no record, and each key has its own.
--
-- A model is paused when several steps in a row fail, or as soon as its provider asks for that. One step at a
-- time then goes through, as a probe, and the first answer ends the pause. The other steps wait on timers.
local accounts = require('accounts')

local FAILURES_TO_PAUSE = 5
local PROBE_INTERVAL = 1000
-- After a probe that has neither failed nor been answered yet.
local SLOW_PROBE_INTERVAL = 3000
local MEMORY = 120000
local LATEST_WEIGHT, FLAKY = 0.05, 0.03
local outages = {}
-- One reply must not close a model to every turn for long. The next probe will hear if it is still closed.
outages.LONGEST_PAUSE = 60000
-- The stages of a response: its first event has come, its first text, and all of it.
outages.OPENED = 1
outages.SPEAKING = 2
outages.WHOLE = 3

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
  step.tests_model, step.seemed_well = failed_at and true or nil, nil
end

-- The step's response has got as far as this stage. That ends a pause, unless others got as far and then failed.
function outages.note_progress(step, stage)
  if not step.tests_model then return end
  local name = key.outage .. accounts.of(step)
  if stage <= (tonumber(call('HGET', name, 'failing_stage')) or 0) then return end
  step.tests_model, step.probes, step.seemed_well = nil, nil, true
  call('HDEL', name, 'probe_at', 'paused_at', 'reason', 'failures', 'last_failed', 'failing_stage')
end

-- For a whole response. `flakiness` is the share of recent answers that went to steps which had failed before.
function outages.note_answer(step)
  if not (step.tests_model or step.seemed_well) then return end
  outages.note_progress(step, outages.WHOLE)
  step.seemed_well = nil
  local name = key.outage .. accounts.of(step)
  local failed_at, flakiness = unpack(call('HMGET', name, 'failed_at', 'flakiness'))
  if not failed_at then return end
  local had_failed = step.failed_at and step.failed_at[step.name]
  flakiness = (tonumber(flakiness) or 0) * (1 - LATEST_WEIGHT) + (had_failed and LATEST_WEIGHT or 0)
  call('HSET', name, 'answered_at', now, 'flakiness', string.format('%.4f', flakiness))
end

-- Whether asking again has been helping others, so that a failure says little of its request.
function outages.is_flaky(account)
  return (tonumber(call('HGET', key.outage .. account, 'flakiness')) or 0) > FLAKY
end

-- When the present pause began, if there is one and it is for a failing provider.
function outages.down_since(account)
  local paused_at, reason = unpack(call('HMGET', key.outage .. account, 'paused_at', 'reason'))
  return reason == 'provider' and tonumber(paused_at) or nil
end

function outages.has_answered_since(account, time)
  return (tonumber(call('HGET', key.outage .. account, 'answered_at')) or 0) > time
end

-- `reason` is 'rate' or 'provider'. `retry_after` is the pause that the provider asked for, if it did.
function outages.note_failure(step, reason, retry_after, had_text)
  local account = accounts.of(step)
  local failures, last_failed, probe_at =
    unpack(call('HMGET', key.outage .. account, 'failures', 'last_failed', 'probe_at'))
  -- One step that fails again and again says little of the model.
  failures = (tonumber(failures) or 0) + (last_failed == step.id and 0 or 1)
  update(account, 'failed_at', now, 'failures', failures, 'last_failed', step.id)
  if step.seemed_well then update(account, 'failing_stage', had_text and outages.SPEAKING or outages.OPENED) end

  local is_asked_to_pause = reason == 'rate' or retry_after
  if is_asked_to_pause or step.probes == account or (not probe_at and failures >= FAILURES_TO_PAUSE) then
    local pause = math.min(retry_after or PROBE_INTERVAL, outages.LONGEST_PAUSE)
    if step.probes == account then pause, probe_at = math.max(pause, PROBE_INTERVAL), nil end
    update(account, 'probe_at', math.max(now + pause, tonumber(probe_at) or 0), 'reason', reason)
    call('HSETNX', key.outage .. account, 'paused_at', now)
  end
  step.probes, step.tests_model = nil, nil
end

return outages

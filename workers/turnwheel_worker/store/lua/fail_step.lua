-- Commits a failed attempt at a response. The step goes to the next model, waits, or fails its turn.
-- Replies {milliseconds until its next attempt}, {} if it has none, or as the fence does.
--
-- `args.failure` is a `Failure` of store/grants.py.
local accounts = require('accounts')
local attempts = require('attempts')
local commits = require('commits')
local models = require('models')
local outages = require('outages')
local receipts = require('receipts')
local recovery = require('recovery')
local turns = require('turns')

local FIRST_BACKOFF, LONGEST_BACKOFF = 500, 4000

local turn, step = commits.fence(args)
if not turn then return commits.conclude(step) end
local state, failure = turn.state, args.failure
attempts.record(turn, step, args.attempt)

-- An attempt is spent only if it was billed, or if the model has reliably answered others since this step last failed.
local function is_last_attempt()
  if failure.kind == 'lasting' then return true end
  local failed_before = step.failed_at and step.failed_at[step.name]
  local is_own_fault = failure.kind == 'provider' and failed_before
    and outages.has_answered_since(accounts.of(step), failed_before) and not outages.is_flaky(accounts.of(step))
  step.failed_at = step.failed_at or {}
  step.failed_at[step.name] = now
  if not (failure.billed or is_own_fault) then return false end

  local kind = step.name .. ' ' .. failure.code
  step.failures = step.failures or {}
  -- The failure before the first that counts turns out to have been the request's own too.
  step.failures[kind] = (step.failures[kind] or (failure.billed and 0 or 1)) + 1
  return step.failures[kind] >= failure.most_attempts
end

-- Gives the model to try next, and whether every one has now been tried.
local function next_model(usable_before)
  for position, model in ipairs(usable_before) do
    if model == step.name and usable_before[position + 1] then return usable_before[position + 1], false end
  end
  return models.usable(state)[1], true
end

local function backoff()
  step.backoffs = (step.backoffs or 0) + 1
  local longest = math.min(FIRST_BACKOFF * 2 ^ (step.backoffs - 1), LONGEST_BACKOFF)
  local pause = failure.retry_after and math.min(failure.retry_after, outages.LONGEST_PAUSE) or longest * 0.75
  return math.ceil(pause + longest * 0.25 * models.jitter(step))
end

if failure.kind == 'compacted' then
  recovery.put_back(turn, step, 0, failure)
  return commits.conclude({0})
end

local usable = models.usable(state)
if is_last_attempt() then
  state.ruled_out = state.ruled_out or {}
  state.ruled_out[step.name] = true
end
if failure.kind == 'lasting' then
  -- Waiting cannot mend a spent quota or a bad key, so the steps behind a probe are let go to find that out.
  if step.probes then outages.note_progress(step, outages.WHOLE) end
  step.seemed_well = nil
else
  outages.note_failure(step, failure.kind, failure.retry_after, #(args.attempt.deltas or {}) > 0)
end

local model, has_tried_all = next_model(usable)
if not model then
  step.usage = args.usage
  receipts.close(turn, step, 'failed')
  turns.fail(turn, failure.code, failure.message)
  return commits.conclude({})
end
local delay = has_tried_all and backoff() or 0
recovery.put_back(turn, step, delay, failure, failure.kind == 'rate' and 'rate' or 'provider')
models.switch(turn, step, model, failure.code)
return commits.conclude({delay})

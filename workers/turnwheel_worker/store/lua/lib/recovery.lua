-- What becomes of work that was claimed and will never be committed.
local budget = require('budget')
local events = require('events')
local fleet = require('fleet')
local flow = require('flow')
local queues = require('queues')
local receipts = require('receipts')
local suspects = require('suspects')
local turns = require('turns')

local MOST_ATTEMPTS = 3
-- A step that was lost beside a tool's call is most likely a bystander, so that counts for less.
local BYSTANDERS_SHARE = 0.25
local MOST_ATTEMPTS_KEPT = 8
local recovery = {}

-- Keeps the first and the latest, since a step may be tried all through an outage.
local function note_abandoned(receipt, code)
  local kept = receipt.abandoned or {}
  if #kept == MOST_ATTEMPTS_KEPT then table.remove(kept, MOST_ATTEMPTS_KEPT / 2) end
  kept[#kept + 1] = {started = receipt.began or receipt.started, ended = now, worker = receipt.worker, code = code}
  receipt.abandoned, receipt.began = kept, nil
end

-- Gives up a claim whose work will be done again. For a step, `failure` has the code and message of why.
function recovery.put_back(turn, receipt, delay, failure, blocked_by)
  receipts.leave_phase(turn, receipt)
  if failure and receipt.started then note_abandoned(receipt, failure.code) else receipt.began = nil end
  receipt.status = (receipt.round or 0) > 0 and 'running' or 'queued'
  if receipt.kind == 'step' then
    receipt.booked = nil
    events.emit(turn, 'model.retrying', encode({
      code = failure.code, message = failure.message,
      receipt_id = receipt.id, attempt = receipt.attempt, delay = delay / 1000,
    }))
  end
  if delay > 0 then queues.send_at(receipt, now + delay, blocked_by) else queues.send_first(turn, receipt) end
end

-- A deploy is `how.blameless`: it says nothing against the work, so it does not use up an attempt.
-- A timeout or a revoke is `how.final`. `how.lost` says that the worker is gone, and `how.beside_calls` what it held.
function recovery.recover(turn, receipt, cause, how)
  local share = how.beside_calls and BYSTANDERS_SHARE or 1
  if not how.blameless then receipt.losses = (receipt.losses or 0) + share end
  if how.lost and receipt.kind == 'call' then receipt.suspect = true end
  local never_entered = receipt.kind == 'call' and not receipt.started
  if never_entered then receipt.attempt = 0 end
  local repeatable = not how.final and ((receipt.kind ~= 'call' or receipt.idempotent) or never_entered)
  if repeatable and (receipt.losses or 0) < MOST_ATTEMPTS then
    recovery.put_back(turn, receipt, 0, {code = 'worker_lost', message = cause})
  elseif receipt.kind == 'step' and how.final then
    turns.cancel(turn)
  elseif receipt.kind == 'step' then
    local message = 'The model step was interrupted ' .. receipt.attempt .. ' times: ' .. cause .. '.'
    turns.fail(turn, 'worker_lost', message)
  else
    if receipt.suspect then suspects.remember(turn, receipt) end
    receipts.abort(turn, receipt, cause, {})
    flow.join(turn, receipt)
  end
end

local function is_step(claim)
  return claim:find('^[^-]*%-%d+ ') ~= nil
end

-- Takes a worker off the roster. Its claims become timers, for any worker to recover.
function recovery.dismiss(worker)
  local claims, held_calls = call('SMEMBERS', key.claims .. worker), false
  for _, claim in ipairs(claims) do held_calls = held_calls or not is_step(claim) end
  for _, claim in ipairs(claims) do
    fleet.set_timer(now, 'lost ' .. claim .. (held_calls and is_step(claim) and ' beside_calls' or ''))
  end
  budget.charge((#claims + call('HLEN', key.roster)) / 8)
  local description = call('HGET', key.roster, worker)
  call('DEL', key.claims .. worker)
  call('ZREM', key.workers, worker)
  call('HDEL', key.roster, worker)
  if not description then return end
  local offer = cjson.decode(description).offer
  for _, other in ipairs(call('HVALS', key.roster)) do
    if cjson.decode(other).offer == offer then return end
  end
  call('ZREM', key.offers, offer)
end

return recovery

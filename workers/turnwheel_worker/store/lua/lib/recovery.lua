-- What becomes of work that was claimed and will never be committed.
local budget = require('budget')
local events = require('events')
local fleet = require('fleet')
local flow = require('flow')
local queues = require('queues')
local receipts = require('receipts')
local turns = require('turns')

local MOST_ATTEMPTS = 3
local recovery = {}

-- Gives up a claim whose work will be done again. For a step, `failure` has the code and message of why.
function recovery.put_back(turn, receipt, delay, failure, blocked_by)
  receipts.leave_phase(turn, receipt)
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
-- A timeout or a revoke is `how.final`.
function recovery.recover(turn, receipt, cause, how)
  if not how.blameless then receipt.losses = (receipt.losses or 0) + 1 end
  local repeatable = not how.final and (receipt.kind ~= 'call' or receipt.idempotent)
  if repeatable and (receipt.losses or 0) < MOST_ATTEMPTS then
    recovery.put_back(turn, receipt, 0, {code = 'worker_lost', message = cause})
  elseif receipt.kind == 'step' and how.final then
    turns.cancel(turn)
  elseif receipt.kind == 'step' then
    local message = 'The model step was interrupted ' .. MOST_ATTEMPTS .. ' times: ' .. cause .. '.'
    turns.fail(turn, 'worker_lost', message)
  else
    receipts.abort(turn, receipt, cause, {})
    flow.join(turn, receipt)
  end
end

-- Takes a worker off the roster. Its claims become timers, for any worker to recover.
function recovery.dismiss(worker)
  local claims = call('SMEMBERS', key.claims .. worker)
  for _, claim in ipairs(claims) do fleet.set_timer(now, 'lost ' .. claim) end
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

-- How every commit begins and ends.
--
-- A worker with free slots says so in `args.handover`. It then gets and claims, in the commit's own round trip,
-- the messages that the commit sends, provided that no other work waits for their queue.
local celery = require('celery')
local claims = require('claims')
local queues = require('queues')
local records = require('records')
local saving = require('saving')

local is_repeat = false
local commits = {}

-- Gives the turn and the receipt to the claim's holder. Anyone else gets nil and the reply to give:
-- 1 for the repeat of a commit whose reply was lost, and otherwise 0.
function commits.fence(claim)
  local turn, receipt = records.locate(claim.receipt)
  if records.holds(receipt, claim.token) then
    receipt.committed = claim.token
    return turn, receipt
  end
  local repeated = receipt and receipt.committed == claim.token
  is_repeat = is_repeat or repeated
  return nil, repeated and 1 or 0
end

local function hand_over(token, turn, receipt)
  local message = celery.task_message(turn, receipt)
  local claim = {receipt = receipt.id, token = token, known_until = args.handover.known_until[turn.id]}
  return {message, receipt.id, token, claims.answer(claim)}
end

local function is_clear(queue)
  return call('LLEN', key.celery .. queue) == 0 and not queues.has_backlog(queue)
end

local function fill_slots()
  local handed, room = {}, {}
  for _, each in ipairs(queues.outgoing) do
    local queue = each.receipt.queue
    room[queue] = room[queue] or is_clear(queue) and args.handover.slots[queue] or 0
    if room[queue] > 0 and each.receipt.phase == 'sent' then
      room[queue] = room[queue] - 1
      handed[#handed + 1] = hand_over(args.handover.token .. #handed, each.turn, each.receipt)
    end
  end
  return handed
end

-- What was handed over in a reply that was lost. Each such token begins with the handover's.
local function fill_slots_again()
  local handed = {}
  for _, claim in ipairs(call('SMEMBERS', key.claims .. args.worker)) do
    local receipt_id, token = claim:match('^(%S+) (' .. args.handover.token .. '%d+)$')
    if token then handed[#handed + 1] = hand_over(token, records.locate(receipt_id)) end
  end
  return handed
end

-- It saves after a repeat too, so that the WAIT behind that covers the original.
function commits.conclude(reply)
  local handed = args.handover and (is_repeat and fill_slots_again() or fill_slots()) or {}
  saving.save()
  return {reply, handed}
end

return commits

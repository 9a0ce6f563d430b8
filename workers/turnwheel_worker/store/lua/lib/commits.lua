-- How every commit begins and ends.
--
-- A worker with free slots says so in `args.handover`. It then gets and claims, in the commit's own round trip,
-- the messages that the commit sends, provided that no other work waits for their queue.
local celery = require('celery')
local claims = require('claims')
local queues = require('queues')
local records = require('records')
local saving = require('saving')

local MOST_SEARCHED = 64
local is_repeat, repeats = false, {}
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
  if repeated then repeats[#repeats + 1] = {turn = turn, receipt = receipt} end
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

-- Calls that were handed over and then cancelled. Their worker is refused, and can then say that they never ran.
local function add_cancelled(handed, searched, turn, parent)
  if searched[parent] or not parent.stage then return end
  searched[parent] = true
  for index = parent.stage, math.min(parent.next - 1, parent.stage + MOST_SEARCHED) do
    local child = records.child_of(turn, parent, index)
    local was_handed = (child.token or ''):find(args.handover.token, 1, true) == 1
    if was_handed and child.kind == 'call' and child.status == 'unknown' then
      handed[#handed + 1] = hand_over(child.token, turn, child)
    end
  end
end

-- What was handed over in a reply that was lost. Each such token begins with the handover's.
local function fill_slots_again()
  local handed = {}
  for _, claim in ipairs(call('SMEMBERS', key.claims .. args.worker)) do
    local receipt_id, token = claim:match('^(%S+) (' .. args.handover.token .. '%d+)$')
    if token then handed[#handed + 1] = hand_over(token, records.locate(receipt_id)) end
  end
  local searched = {}
  for _, each in ipairs(repeats) do
    local turn, receipt = each.turn, each.receipt
    if turn.state.ended then
      add_cancelled(handed, searched, turn, receipt)
      if receipt.kind ~= 'step' then add_cancelled(handed, searched, turn, records.parent_of(turn, receipt)) end
    end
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

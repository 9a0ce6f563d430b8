-- Giving a receipt to a worker, with all that its task needs. `args.worker` and `args.offer` say which worker.
local accounts = require('accounts')
local archive = require('archive')
local chores = require('chores')
local detours = require('detours')
local events = require('events')
local flow = require('flow')
local models = require('models')
local queues = require('queues')
local records = require('records')
local shortage = require('shortage')
local spend = require('spend')
local suspects = require('suspects')
local tree = require('tree')
local turns = require('turns')
local unread = require('unread')
local updates = require('updates')

-- A worker that is further behind reads the transcript itself, in pieces.
local MOST_ENTRIES, MOST_BYTES = 64, 1024 * 1024
local ABANDONING_TIME = 100
-- A deleted tenant's work starts no more, and waits for the chore that will cancel it.
local DELETION_PAUSE = 5000
-- The worker that put it off sends it on sooner, unless that dies or the archive is down.
local RESTORING_TIME = 1000
local is_watched
local claims = {}

-- A round's time is fixed by its first claim, so that every attempt and every replay sees the same one.
local function start_round(turn, cell)
  cell.round = cell.round or 0
  if cell.clocked == cell.round then return end
  cell.clocked = cell.round
  call('XADD', key.journal .. turn.id, (cell.round + 1) .. '-*', 'at', now)
end

-- A token is good once: a delayed copy of an old claim must not take the receipt again.
local function is_spent(turn, receipt, token)
  return receipt.token and (receipt.token == token or call('HEXISTS', turn.key, 'token-' .. token) == 1)
end

local function is_being_screened(receipt)
  return receipt.screened and not receipt.decision and receipt.attempt == 1
end

-- For timelines. A receipt that was sent as soon as it was made, and ran once, stores neither time.
local function note_times(receipt, waited)
  if receipt.abandoned then
    receipt.began = receipt.began or now
  elseif receipt.kind ~= 'step' and not receipt.started and now - waited > receipt.created then
    receipt.offered = now - waited - receipt.created
  end
end

local function take(turn, receipt, token)
  if receipt.token then records.set_field(turn, 'token-' .. receipt.token, 1) end
  receipt.phase, receipt.status, receipt.token, receipt.worker = 'claimed', 'running', token, args.worker
  local is_next_round = receipt.round ~= receipt.clocked
  receipt.attempt, receipt.started = (receipt.attempt or 0) + (is_next_round and 0 or 1), receipt.started or now
  -- Its approval function comes first, and its worker will ask before it enters the tool.
  if is_being_screened(receipt) then receipt.started = nil end
  call('SADD', key.claims .. args.worker, receipt.id .. ' ' .. token)
  -- A worker that was taken for dead is watched again from its next claim.
  is_watched = is_watched or call('ZADD', key.workers, 'NX', now, args.worker)
  if not turn.state.started then turns.start(turn, receipt) end
  if receipt.kind == 'cell' then start_round(turn, receipt) end
  if receipt.kind == 'step' then
    updates.enter(turn)
    if turn.state.unread then unread.enter(turn) end
  end
end

-- The caps of the turns above a child, each with what has been spent under it.
local function allowances(turn)
  local found = {}
  for each in tree.upwards(turn) do
    local caps = each.state.parents_caps
    local above = caps and records.turn(each.state.parent)
    if above then
      local state = above.state
      found[#found + 1] = {cost = caps.cost, tokens = caps.tokens, spent = state.spent, estimated = state.estimated}
    end
  end
  return #found > 0 and found or nil
end

-- `known_until` is the position up to which the worker has the transcript. If it has any, it has the options too.
local function grant(turn, receipt, waited, known_until)
  local state, root = turn.state, spend.root_of(turn).state
  local header = {
    attempt = receipt.attempt, waited = waited, scope = state.scope, session = root.session, tenant = state.tenant,
  }
  if turn.context == nil then turn.context = call('HGET', turn.key, 'context') end
  if receipt.kind ~= 'step' then
    -- A tree has one workspace.
    if receipt.kind == 'call' then header.scope = root.scope end
    header.nested, header.approved = receipt.nested, receipt.decision ~= nil
    receipt.suspect = suspects.includes(turn, receipt)
    header.suspect = receipt.suspect
    header.round, header.checkpoint, header.seed = receipt.round, receipt.checkpoint, receipt.seed
    header.screened = is_being_screened(receipt)
    local event = events.data_at(turn, receipt.call_event)
    return {'claimed', encode(header), turn.context, event, records.edited_input(turn, receipt) or false}
  end

  local first = known_until or state.turn_from
  header.model, header.turn_from, header.known_until = receipt.name, state.turn_from, known_until
  header.expects_own_key = receipt.account and true
  header.spent, header.estimated = state.spent, state.estimated
  header.parent, header.allowances = state.parent, state.parent and allowances(turn)
  -- A reader usually signs up just after submitting, which may be after the first step's claim.
  header.is_unread = state.step > 1 and not state.readers or nil
  header.has_budget = spend.left_today(state.tenant) and true or nil
  local transcript, entries, size = key.transcript .. state.scope, {}, 0
  local length = call('LLEN', transcript)
  -- Should the attempt never end, this is all that tells what it sent.
  receipt.asked = {length, (state.estimated or {}).output_tokens or 0}
  while first + #entries < length and #entries < MOST_ENTRIES and size < MOST_BYTES do
    entries[#entries + 1] = call('LINDEX', transcript, first + #entries)
    size = size + #entries[#entries]
  end
  header.has_more = first + #entries < length or nil
  return {'claimed', encode(header), turn.context, call('HGET', turn.key, 'progress'),
    not known_until and call('HGET', turn.key, 'options'), entries}
end

-- If not, the receipt has been sent on to other workers, put off or closed.
local function may_start(turn, receipt)
  local state = turn.state
  if records.is_being_deleted(state.tenant) then
    queues.send_at(receipt, now + DELETION_PAUSE)
    return false
  end
  if state.parent and tree.is_abandoned(turn) then
    turns.stop_before(turn, receipt, {status = 'cancelled', stop_reason = 'cancelled'})
    return false
  end
  -- It must know of every call that the sub-agents of the turn before it leave unknown.
  if not state.started and state.scope ~= turn.id and chores.note('abandon', state.scope) then
    queues.send_at(receipt, now + ABANDONING_TIME, 'session')
    return false
  end
  if not shortage.admits(turn, receipt) then return false end
  if state.awaits_history and archive.scope_stub(state.scope) then
    queues.send_at(receipt, now + RESTORING_TIME, 'archive')
    return false
  end
  if receipt.kind ~= 'step' then return flow.admits(turn, receipt) and detours.admits(turn, receipt, args.offer) end
  local left = spend.left_today(turn.state.tenant)
  if left and left <= 0 then
    turns.stop_before(turn, receipt, {status = 'incomplete', stop_reason = 'quota_exceeded'})
    return false
  end
  accounts.note_worker(turn, args.offer)
  return models.choose(turn, receipt) and detours.admits(turn, receipt, args.offer) and models.book(turn, receipt)
end

-- Gives {'claimed', header, ...}, {'deferred', delay, any scope to restore}, or {'refused', status} to a duplicate.
function claims.answer(claim)
  local turn, receipt = records.locate(claim.receipt)
  if not receipt then return {'refused', 'cancelled'} end
  local waited = 0
  if not records.holds(receipt, claim.token) then
    if receipt.phase ~= 'sent' or is_spent(turn, receipt, claim.token) then return {'refused', receipt.status} end
    waited = now - receipt.sent + (receipt.held_for or 0)
    queues.withdraw(receipt)
    if not may_start(turn, receipt) then
      local scope = receipt.blocked_by == 'archive' and turn.state.scope
      return receipt.phase and {'deferred', (receipt.due or now) - now, scope} or {'refused', receipt.status}
    end
    note_times(receipt, waited)
    take(turn, receipt, claim.token)
  end
  return grant(turn, receipt, waited, claim.known_until)
end

return claims

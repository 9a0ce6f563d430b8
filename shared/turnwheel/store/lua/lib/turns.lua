-- A turn's life. It is created, released to run once the turns before it have ended, started by a worker,
-- and finished. Nothing else does any of these.
local activity = require('activity')
local archive = require('archive')
local budget = require('budget')
local celery = require('celery')
local chores = require('chores')
local events = require('events')
local fleet = require('fleet')
local flow = require('flow')
local interruptions = require('interruptions')
local lifetimes = require('lifetimes')
local queues = require('queues')
local receipts = require('receipts')
local records = require('records')
local spend = require('spend')
local status = require('status')
local tenancy = require('tenancy')
local transcript = require('transcript')
local tree = require('tree')
local unknowns = require('unknowns')
local unread = require('unread')

local turns = {}

function turns.session_key(tenant, session)
  return key.session .. records.tenants_name(tenant, session)
end

function turns.request_key(state)
  return state.request_id and key.request .. records.tenants_name(state.tenant, state.request_id)
end

-- The fingerprint of each request that steered the turn, by the request's key.
function turns.steering_messages(turn)
  return turn.state.steered and cjson.decode(call('HGET', turn.key, 'steering')) or {}
end

-- The same for its own request too.
function turns.request_fingerprints(turn)
  local found, own = turns.steering_messages(turn), turns.request_key(turn.state)
  if own then found[own] = turn.state.fingerprint end
  return found
end

-- What a turn owns alone.
function turns.own_keys(turn)
  local keys = {turn.key, key.events .. turn.id, key.draft .. turn.id, turns.request_key(turn.state)}
  for name in pairs(turns.steering_messages(turn)) do keys[#keys + 1] = name end
  return keys
end

-- The same for a turn that ended a while ago, whose request ids may be other turns' by now.
function turns.keys_still_owned(turn)
  local keys = {}
  for _, name in ipairs(turns.own_keys(turn)) do
    if name:sub(1, #key.request) ~= key.request or call('GET', name) == turn.id then keys[#keys + 1] = name end
  end
  return keys
end

-- What it shares with the other turns of its scope.
function turns.scope_keys(state)
  local scope = state.scope
  local keys = {
    key.transcript .. scope, key.media .. scope, key.stored .. scope, key.trimmed .. scope,
    key.unknown .. scope, key.updates .. scope,
  }
  if has_archive then keys = {key.archived .. scope, key.resting .. scope, unpack(keys)} end
  if not state.session then return keys end
  local name = turns.session_key(state.tenant, state.session)
  return {key.members .. scope, key.idle .. scope, key.origin .. scope, name, unpack(keys)}
end

function turns.send_step(turn)
  local state = turn.state
  state.step = state.step + 1
  local queue = (state.started or state.parent) and constant.STEPS_QUEUE or constant.NEW_TURNS_QUEUE
  local step = records.add_receipt(turn, turn.id .. '-' .. state.step,
    {kind = 'step', name = state.fallback or state.model, status = 'queued', queue = queue, created = now})
  local is_under_quota = state.step == 1 and state.tenant and not state.parent
  if is_under_quota then tenancy.send_first_step(turn, step) else queues.send(turn, step) end
end

function turns.release(turn)
  if turn.state.step == 0 then turns.send_step(turn) end
end

local function join_session(turn)
  local members = key.members .. turn.state.scope
  -- Places only ever rise, even if the clock does not.
  local last_place = call('ZRANGE', members, -1, -1, 'WITHSCORES')[2] or 0
  call('ZADD', members, string.format('%.0f', math.max(microseconds, last_place + 1)), turn.id)
end

-- Until it is due, a turn is one of its session's but not in its line, and it keeps the session from expiring.
local function schedule(turn)
  fleet.set_timer(turn.state.due, 'due ' .. turn.id)
  if not turn.state.session then return end
  join_session(turn)
  call('SADD', key.scheduled .. turn.state.scope, turn.id)
end

local function unschedule(turn)
  if not turn.state.due then return end
  turn.state.due = nil
  fleet.clear_timer('due ' .. turn.id)
  call('SREM', key.scheduled .. turn.state.scope, turn.id)
end

-- Puts a turn that is due behind its session's other unfinished ones.
function turns.line_up(turn)
  unschedule(turn)
  if turn.state.session then join_session(turn) end
  if not turn.state.session or call('RPUSH', key.pending .. turn.state.scope, turn.id) == 1 then turns.release(turn) end
end

-- `state` names its scope. `fields` are the JSON that it keeps beside the state: options, input and so on.
function turns.create(id, state, fields)
  local turn = records.add_turn(id, state)
  state.created, state.micros, state.step, state.calls = now, microseconds % 1000, 0, 0
  for name, value in pairs(fields) do records.set_field(turn, name, value) end
  status.set(turn, 'queued')
  if state.request_id then call('SET', turns.request_key(state), id) end
  if state.scope ~= id then
    for _, name in ipairs(turns.scope_keys(state)) do call('PERSIST', name) end
    state.era, state.awaits_history = unknowns.era(state.scope), archive.note_busy(state.scope)
  end

  if state.session then call('SET', turns.session_key(state.tenant, state.session), state.scope) end
  if state.due and state.due > now then schedule(turn) else turns.line_up(turn) end
  return turn
end

function turns.start(turn, first_step)
  turn.state.started, turn.state.waited = now, now > first_step.created and now - first_step.created or nil
  first_step.queue = constant.STEPS_QUEUE
  transcript.append_input(turn)
  status.set(turn, 'running')
  events.emit(turn, 'turn.started', '{"status":"running"}')
end

local function expire(keys, retention)
  for _, name in ipairs(keys) do call('PEXPIRE', name, lifetimes.of_key(name, retention)) end
end

-- For a session that has no unfinished turn.
function turns.fall_idle(session, session_retention)
  call('SET', key.idle .. session.scope, now)
  archive.note_idle(session, now)
  expire(turns.scope_keys(session), session_retention)
end

-- Sets what the turn stored to expire, and gives the id of the next in its session's line.
function turns.retire(turn)
  local state = turn.state
  local turn_retention, session_retention = lifetimes.policy().turn, lifetimes.policy().session
  expire(turns.own_keys(turn), turn_retention)
  call('PEXPIRE', key.turns .. 'ended', lifetimes.of_turns())
  if has_archive then archive.note_member(state.scope, turn.id) end
  if not state.session then
    archive.note_idle(state, now)
    return expire(turns.scope_keys(state), turn_retention)
  end

  call('LREM', key.pending .. state.scope, 1, turn.id)
  local next_id = call('LINDEX', key.pending .. state.scope, 0)
  if next_id or call('EXISTS', key.scheduled .. state.scope) == 1 then return next_id end
  -- Its turns may have yet to copy what they share with it: see retention.lua.
  local change = session_retention < turn_retention and chores.note('expire', 'all')
  if change and not change.has_copied then session_retention = turn_retention end
  turns.fall_idle(state, session_retention)
end

-- Only the ending. A turn that is to be kept must then be retired.
function turns.close(turn, ending, cause)
  budget.charge(6, turn.state.started and 0 or call('HSTRLEN', turn.key, 'input'))
  local state, step = turn.state, records.latest_step(turn)
  state.ended, state.stop_reason, state.error = now, ending.stop_reason, ending.error
  unschedule(turn)
  if step and not state.started then fleet.clear_timer('deadline ' .. turn.id) end
  if step then
    if step.started and step.status ~= 'completed' then interruptions.keep_text(turn, step) end
    celery.revoke(receipts.abort(turn, step, cause, {}))
  end
  -- What the user said still counts, though the next turn will be the one to answer it.
  if not state.started and (state.unread or ending.stop_reason == 'superseded' and not state.resumes) then
    transcript.append_input(turn)
  end
  if state.unread then unread.enter(turn) end
  if ending.status == 'completed' and state.session then unknowns.begin_era(state.scope) end
  status.set(turn, ending.status)
  events.emit_with_webhook(turn, 'turn.ended', encode(ending))
  fleet.tally('turn ' .. ending.status)
  activity.count(state, ending.status)
end

-- `ending` has a status, a stop_reason and perhaps an error. `cause` is what interrupted calls tell the model.
function turns.finish(turn, ending, cause)
  turns.close(turn, ending, cause or prose.TURN_ENDED:format(ending.stop_reason))
  local next_id = turns.retire(turn)
  -- While a line is being superseded, the turn at its head is one of those that must not run.
  if next_id and not chores.note('supersede', turn.state.scope) then turns.release(records.turn(next_id)) end
  if turn.state.parent then flow.after_child(turn) end
end

local function cancel_child(child, cause)
  turns.close(child, {status = 'cancelled', stop_reason = 'cancelled'}, cause)
  turns.retire(child)
end

local abandoned = {}

-- For a call that is being aborted. Gives its result. Once this script has done enough, the child is only marked:
-- nothing more starts in it or below it, and a chore ends it.
function turns.stop_child(id, cause)
  local child = records.turn(id)
  if not child then return encode(prose.AGENT_STOPPED:format(cause, prose.NO_CALLS)) end
  if budget.is_spent() and not child.state.ended then
    local scope = spend.root_of(child).state.scope
    child.state.abandoned = cause
    abandoned[scope] = abandoned[scope] or chores.note('abandon', scope) or {}
    table.insert(abandoned[scope], id)
    chores.leave('abandon', scope, abandoned[scope])
  elseif not child.state.ended then
    cancel_child(child, cause)
  end
  return tree.failure_of(child, cause)
end

-- A chore's batch.
function turns.cancel_abandoned(scope, ids)
  abandoned[scope] = ids
  while #ids > 0 and not budget.is_spent() do
    local child = records.turn(table.remove(ids))
    if child and not child.state.ended then cancel_child(child, child.state.abandoned) end
  end
  return #ids == 0
end

-- Ends a turn in place of a step that was due, for a reason that holds for the turns behind it too.
function turns.stop_before(turn, step, ending)
  step.phase = 'held'
  -- Only the last of a session's turns can be resumed. That one must have all their inputs.
  if turn.state.session and not turn.state.started then turns.start(turn, step) end
  turns.finish(turn, ending)
end

function turns.fail(turn, code, message)
  turns.finish(turn, {status = 'failed', stop_reason = 'error', error = {code = code, message = message}})
end

function turns.cancel(turn)
  turns.finish(turn, {status = 'cancelled', stop_reason = 'cancelled'}, prose.TURN_WAS:format('cancelled'))
end

return turns

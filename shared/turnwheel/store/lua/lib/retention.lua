-- Applying a change of retention to what is stored already. No index has it all, so keys are scanned.
--
-- If sessions are now kept for less time than turns, a first pass has each session's turns copy what they share with
-- its transcript. Until the note says `has_copied`, a session that falls idle is kept as long as a turn, so a second
-- pass shortens those.
--
-- A fleet's new archive is told of all that the scan finds.
local archive = require('archive')
local budget = require('budget')
local fleet = require('fleet')
local lifetimes = require('lifetimes')
local memory = require('memory')
local records = require('records')
local turns = require('turns')
local unsharing = require('unsharing')

local KEYS_PER_SCAN = 50
local is_archive_new
local retention = {}

local function expire_by(names, since, lifetime)
  for _, name in ipairs(names) do
    local time = since + lifetimes.of_key(name, lifetime)
    -- Unlinked, a large value is freed in the background.
    if time <= now then call('UNLINK', name) else call('PEXPIREAT', name, string.format('%.0f', time), 'LT') end
  end
  budget.charge(#names / 4)
end

local function expire_turn(id, lifetime)
  local stored = call('HGET', key.turn .. id, 'state')
  local state = stored and cjson.decode(stored)
  budget.charge(1, stored and #stored or 0)
  if not state or not state.ended or records.is_deleted(state) then return end
  expire_by(turns.keys_still_owned({id = id, key = key.turn .. id, state = state}), state.ended, lifetime)
  -- Without a session, a history belongs to the last of the turns that resumed one another.
  local owns_history = not state.session and not state.resumed_by
  if is_archive_new then
    archive.line_up('turn', id, state.ended)
    archive.note_member(state.scope, id)
    if owns_history then archive.note_idle(state, state.ended) end
    local history = key.transcript .. state.scope
    if call('EXISTS', history) == 1 then records.expire_with(key.resting .. state.scope, history) end
  end
  if owns_history then expire_by(turns.scope_keys(state), state.ended, lifetime) end
end

local function expire_request_stub(name, lifetime)
  local stub = archive.read_request_stub(call('GET', name) or '')
  if stub then expire_by({name}, stub.ended, lifetime) end
end

local function expire_scope_stub(scope, lifetime)
  local stub = archive.scope_stub(scope)
  if not stub or stub.is_session or call('PTTL', key.archived .. scope) < 0 then return end
  expire_by(turns.scope_keys({scope = scope}), stub.idle, lifetime)
end

local function expire_session(name, lifetime)
  if call('PTTL', name) < 0 then return end
  local length, rest = name:sub(#key.session + 1):match('^(%d+):(.*)$')
  local session = {scope = call('GET', name), tenant = rest:sub(1, length), session = rest:sub(length + 2)}
  local idle = tonumber(call('GET', key.idle .. session.scope)) or (archive.scope_stub(session.scope) or {}).idle or now
  if is_archive_new then
    session.tenant = session.tenant ~= '' and session.tenant or nil
    archive.note_idle(session, idle)
  end
  expire_by(turns.scope_keys(session), idle, lifetime)
end

local function has_start(text, start)
  return text:sub(1, #start) == start
end

-- `done` says how far it has come: the `place` of a turn among the session's, and an `event` of the next turn.
local function unshare_session(done, turn_retention)
  local scope = call('GET', done.name)
  while scope do
    local id, place =
      unpack(call('ZRANGE', key.members .. scope, '(' .. done.place, '+inf', 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES'))
    if not id then break end
    expire_turn(id, turn_retention)
    done.event = unsharing.copy_some(id, scope, id == done.turn and done.event or '0-0')
    done.turn, done.place = id, done.event and done.place or place
    if budget.is_spent() then return false end
  end
  return true
end

function retention.expire_some(_, note)
  local turn_retention, session_retention = lifetimes.policy().turn, lifetimes.policy().session
  local server = fleet.server_id()
  is_archive_new = call('HGET', key.meta, 'archive_is_new')
  local must_copy = session_retention < turn_retention and not note.has_copied
  -- A cursor means nothing to another server, or to this one after a restart.
  if note.server ~= server then note.server, note.cursor = server, nil end
  note.sessions = note.sessions or {}
  memory.forget_record()
  repeat
    local session = note.sessions[#note.sessions]
    if session then
      if must_copy and not unshare_session(session, turn_retention) then return false end
      expire_session(table.remove(note.sessions).name, session_retention)
    elseif note.cursor == '0' then
      note.has_copied, note.cursor = true, nil
      if not must_copy then call('HDEL', key.meta, 'archive_is_new') end
      return not must_copy
    else
      local page = call('SCAN', note.cursor or '0', 'MATCH', key.partition .. '*', 'COUNT', KEYS_PER_SCAN)
      budget.charge(3)
      for _, name in ipairs(page[2]) do
        if has_start(name, key.turn) then expire_turn(name:sub(#key.turn + 1), turn_retention) end
        if has_start(name, key.session) then table.insert(note.sessions, {name = name, place = '-inf'}) end
        if has_start(name, key.request) then expire_request_stub(name, turn_retention) end
        if has_start(name, key.archived) then expire_scope_stub(name:sub(#key.archived + 1), turn_retention) end
      end
      note.cursor = page[1]
    end
  until budget.is_spent()
  return false
end

return retention

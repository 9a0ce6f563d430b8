-- Applying a retention that has been lowered to what is stored already. No index has it all, so keys are scanned.
local budget = require('budget')
local memory = require('memory')
local records = require('records')
local turns = require('turns')

local KEYS_PER_SCAN = 50
local retention = {}

local function expire_by(names, time)
  for _, name in ipairs(names) do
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
  expire_by(turns.own_keys({id = id, key = key.turn .. id, state = state}), state.ended + lifetime)
  -- Without a session, a history belongs to the last of the turns that resumed one another.
  if not state.session and not state.resumed_by then expire_by(turns.scope_keys(state), state.ended + lifetime) end
end

local function expire_session(name, lifetime)
  if call('PTTL', name) < 0 then return end
  local length, rest = name:sub(#key.session + 1):match('^(%d+):(.*)$')
  local session = {scope = call('GET', name), tenant = rest:sub(1, length), session = rest:sub(length + 2)}
  expire_by(turns.scope_keys(session), (call('GET', key.idle .. session.scope) or now) + lifetime)
end

local function has_start(text, start)
  return text:sub(1, #start) == start
end

function retention.expire_some(_, note)
  local turn_retention, session_retention, server =
    unpack(call('HMGET', key.meta, 'turn_retention', 'session_retention', 'server'))
  -- A cursor means nothing to another server, or to this one after a restart.
  if note.server ~= server then note.server, note.cursor = server, '0' end
  repeat
    local page = call('SCAN', note.cursor or '0', 'MATCH', key.partition .. '*', 'COUNT', KEYS_PER_SCAN)
    budget.charge(3)
    for _, name in ipairs(page[2]) do
      if has_start(name, key.turn) then expire_turn(name:sub(#key.turn + 1), turn_retention) end
      if has_start(name, key.session) then expire_session(name, session_retention) end
    end
    note.cursor = page[1]
  until note.cursor == '0' or budget.is_spent()
  memory.forget_record()
  return note.cursor == '0'
end

return retention

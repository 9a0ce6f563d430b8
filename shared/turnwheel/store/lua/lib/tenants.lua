-- Deleting a tenant. It is gone for callers once the chore has begun, and can submit again when that is over.
local activity = require('activity')
local budget = require('budget')
local chores = require('chores')
local fleet = require('fleet')
local indexes = require('indexes')
local records = require('records')
local sessions = require('sessions')
local spend = require('spend')
local turns = require('turns')

-- The unfinished first, since ending one writes to what it shares with others.
local STATUSES = {'running', 'waiting', 'queued', 'completed', 'incomplete', 'failed', 'cancelled'}
local TURNS_AT_ONCE, KEYS_PER_SCAN = 100, 200
local tenants = {}

local function delete_turn(turn)
  local state = turn.state
  if state.session then sessions.delete(state) end
  if turn.after_saving or (state.session and chores.note('delete', state.scope)) then return end
  sessions.delete_turn(turn)
  call('UNLINK', unpack(turns.scope_keys(state)))
end

-- Gives whether there were any. They leave their index only when this script saves.
local function delete_some_turns(tenant)
  for _, status in ipairs(STATUSES) do
    local index = indexes.turns(status, indexes.tenants_facet(tenant))
    local ids = call('ZRANGE', index, 0, TURNS_AT_ONCE - 1)
    for _, id in ipairs(ids) do
      if budget.is_spent() then break end
      local turn = records.turn(id)
      if turn and turn.state.tenant == tenant then
        delete_turn(turn)
      else
        if not turn then indexes.forget({id}) end
        call('ZREM', index, id)
      end
    end
    if #ids > 0 then return true end
  end
end

-- Sessions outlive their turns, and no index has them, so keys are scanned. Gives true when none is left.
local function delete_some_sessions(tenant, note)
  local start, server = turns.session_key(tenant, ''), fleet.server_id()
  -- A cursor means nothing to another server, or to this one after a restart.
  if note.server ~= server then note.server, note.cursor = server, '0' end
  repeat
    local page = call('SCAN', note.cursor or '0', 'MATCH', start:gsub('%p', '\\%0') .. '*', 'COUNT', KEYS_PER_SCAN)
    for _, name in ipairs(page[2]) do
      if budget.is_spent() then return false end
      note.scope = call('GET', name) or nil
      if note.scope then sessions.delete({tenant = tenant, session = name:sub(#start + 1), scope = note.scope}) end
      budget.charge(3)
    end
    if budget.is_spent() then return false end
    note.cursor = page[1]
    budget.charge(8)
  until note.cursor == '0' or budget.is_spent()
  return note.cursor == '0'
end

function tenants.delete_some(tenant, note)
  if delete_some_turns(tenant) then return false end
  local unfinished = note.scope and chores.note('delete', note.scope)
  if unfinished then chores.advance('delete', note.scope, unfinished, sessions.delete_some) end
  if unfinished or not delete_some_sessions(tenant, note) then return false end

  -- Last, since a response that is cut off adds to the spend.
  local today = math.floor(now / spend.DAY)
  for day = today - spend.DAYS_KEPT, today do call('UNLINK', spend.tenants_day(tenant, day)) end
  call('UNLINK', key.quota .. tenant)
  activity.forget(tenant)
  fleet.clear_timer('quota ' .. tenant)
  return true
end

return tenants

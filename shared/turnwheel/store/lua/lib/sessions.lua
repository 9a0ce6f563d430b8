-- What is done to all of a session's turns. It takes effect at once, and a chore brings the turns into line.
local budget = require('budget')
local chores = require('chores')
local indexes = require('indexes')
local records = require('records')
local tree = require('tree')
local turns = require('turns')

-- In a longer record they are not looked for: the outbox forgets the deliveries of turns that are gone.
local MOST_FIELDS_SEARCHED = 5000
local sessions = {}

local function first_in_line(scope)
  return call('LINDEX', key.pending .. scope, 0)
end

-- The note has the place of the last turn that is superseded.
local function is_within(note, scope, id)
  return id and tonumber(call('ZSCORE', key.members .. scope, id)) <= tonumber(note.last_place)
end

-- In their order, since their inputs enter the history.
function sessions.supersede_some(scope, note)
  local id = first_in_line(scope)
  while is_within(note, scope, id) do
    if budget.is_spent() then return false end
    local turn = records.turn(id)
    turns.close(turn, {status = 'cancelled', stop_reason = 'superseded'}, prose.TURN_WAS:format('superseded'))
    id = turns.retire(turn)
  end
  if id then turns.release(records.turn(id)) end
  return true
end

-- Ends the turns that are unfinished now. A running one is first in line, so it ends in this script.
function sessions.supersede(scope)
  if not first_in_line(scope) then return end
  local note = {last_place = call('ZRANGE', key.members .. scope, -1, -1, 'WITHSCORES')[2]}
  chores.advance('supersede', scope, note, sessions.supersede_some)
end

-- Whether the turn has been superseded, and its ending has yet to be written.
function sessions.is_superseded(turn)
  local note = turn.state.session and not turn.state.due and chores.note('supersede', turn.state.scope)
  return note and is_within(note, turn.state.scope, turn.id)
end

local function drop_webhooks(turn)
  if call('HLEN', turn.key) > MOST_FIELDS_SEARCHED then return end
  for _, field in ipairs(call('HKEYS', turn.key)) do
    local cursor = field:match('^webhook%-(.*)')
    if cursor then
      call('ZREM', key.outbox, turn.id .. ' ' .. cursor)
      call('ZREM', key.undelivered, turn.id .. ' ' .. cursor)
    end
  end
end

local function erase(turn)
  drop_webhooks(turn)
  if turn.state.parent then call('UNLINK', unpack(turns.scope_keys(turn.state))) end
  for _, name in ipairs(turns.keys_still_owned(turn)) do call('UNLINK', name) end
  indexes.forget({turn.id})
end

-- An unfinished turn is cancelled first, so that its tasks are revoked and its followers hear of its ending.
function sessions.delete_turn(turn)
  if not turn.state.ended then
    turns.close(turn, {status = 'cancelled', stop_reason = 'cancelled'}, prose.TURN_WAS:format('cancelled'))
  end
  budget.charge(3 + call('HLEN', turn.key) / 50)
  indexes.charge(turn.state)
  turn.after_saving = erase
end

function sessions.delete_some(scope)
  repeat
    local id = call('LPOP', key.pending .. scope) or call('ZRANGE', key.members .. scope, 0, 0)[1]
    if not id then return true end
    call('ZREM', key.members .. scope, id)
    local turn = records.turn(id)
    if turn then sessions.delete_turn(turn) else budget.charge(0.25) end
    for _, child in ipairs(turn and tree.children_of(turn) or {}) do call('ZADD', key.members .. scope, 0, child) end
  until budget.is_spent()
  return false
end

-- `session` has a tenant, a name as `session`, and a scope.
function sessions.delete(session)
  local scope = session.scope
  chores.drop('supersede', scope)
  call('PERSIST', key.members .. scope)
  chores.advance('delete', scope, {}, sessions.delete_some)
  for _, name in ipairs(turns.scope_keys(session)) do
    if name ~= key.members .. scope then call('UNLINK', name) end
  end
end

return sessions

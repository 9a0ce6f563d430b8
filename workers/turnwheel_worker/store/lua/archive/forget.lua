-- Removes what Redis still has of turns and scopes that are being erased from the archive: their stubs, and any copy
-- that the deletion could not find by a name. Replies with how many of `args.subjects` it has dealt with.
local budget = require('budget')
local records = require('records')
local replicas = require('replicas')
local saving = require('saving')
local sessions = require('sessions')
local turns = require('turns')

local function forget_turn(id, request_keys)
  for _, name in ipairs(cjson.decode(request_keys or '[]')) do
    if (call('GET', name) or ''):sub(1, #id) == id then call('UNLINK', name) end
    budget.charge(0.5)
  end
  call('UNLINK', key.request .. id, key.settled .. id)
  -- A scope that it began may not have followed it to the archive yet.
  call('UNLINK', unpack(turns.scope_keys({scope = id})))
  local turn = records.turn(id)
  if turn then sessions.delete_turn(turn) end
end

local count = 0
repeat
  count = count + 1
  local subject = args.subjects[count]
  if subject.turn then forget_turn(subject.turn, subject.keys) end
  if subject.scope then call('UNLINK', unpack(turns.scope_keys(subject))) end
  budget.charge(1)
until count == #args.subjects or budget.is_spent()
saving.save()
-- Even if nothing was left here: the rows go next, so a failover must not undo the deletion.
replicas.cover_original()
return count

-- Work that is too long for one script. A transition does what it can, and leaves the rest as a chore, which
-- do_chore.lua takes further a batch at a time, for any worker or for a caller that waits for it.
--
-- A chore has a kind and a subject. Its note says how far it has come, and tells other scripts that it is under way.
local chores = {}

local function name(kind, subject)
  return kind .. ' ' .. subject
end

-- It goes behind the others, so that a long one holds up none of them.
function chores.leave(kind, subject, note)
  call('HSET', key.chore_notes, name(kind, subject), encode(note))
  call('ZADD', key.chores, now, name(kind, subject))
end

function chores.note(kind, subject)
  local note = call('HGET', key.chore_notes, name(kind, subject))
  return note and cjson.decode(note)
end

function chores.drop(kind, subject)
  if call('HDEL', key.chore_notes, name(kind, subject)) == 1 then call('ZREM', key.chores, name(kind, subject)) end
end

-- Does one batch. `batch(subject, note)` may change the note, and gives true when nothing is left.
function chores.advance(kind, subject, note, batch)
  local is_done = batch(subject, note)
  if is_done then chores.drop(kind, subject) else chores.leave(kind, subject, note) end
  return is_done
end

return chores

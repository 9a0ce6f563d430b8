-- Telling models what has become known of an unknown call. An update waits in a list, and enters the transcript
-- when a step is claimed: only then is no response on its way, and no call without its result.
--
-- The session's forks are told too, the latest first. If they are many, a chore tells the rest.
local archive = require('archive')
local budget = require('budget')
local chores = require('chores')
local entries = require('entries')
local events = require('events')
local origins = require('origins')
local records = require('records')
local spend = require('spend')
local transcript = require('transcript')
local unknowns = require('unknowns')

local MOST_BYTES_FOR_A_STEP = 2 * 1024 * 1024
local LONGEST_INPUT = 16384
local updates = {}

local function leave(scope, entry, kept_with)
  if call('EXISTS', kept_with) == 0 then return end
  call('RPUSH', key.updates .. scope, entry)
  records.expire_with(key.updates .. scope, kept_with)
end

-- A chore's batch. The note has the number of the next fork that is to get the oldest news.
function updates.tell_forks(scope, note)
  repeat
    local stored = call('LINDEX', key.untold .. scope, 0)
    if not stored then return true end
    local news = cjson.decode(stored)
    budget.charge(1, #stored)
    for number = note.next or news.forks, 1, -1 do
      local fork = origins.fork_since(scope, number, news.since)
      if fork then leave(fork, news.entry, key.origin .. fork) end
      if fork and news.lifted then unknowns.lift(fork, news.lifted) end
      budget.charge(1, fork and #news.entry or 0)
      note.next = number - 1
      if number > 1 and budget.is_spent() then return false end
    end
    note.next = nil
    call('LPOP', key.untold .. scope)
  until budget.is_spent()
  return call('EXISTS', key.untold .. scope) == 0
end

-- For a scope that is about to be forked, and so must have had all its ancestors' news. Says whether it has.
function updates.catch_up(scope)
  for _, ancestor in ipairs(origins.ancestors(scope)) do
    local note = chores.note('tell', ancestor[1])
    if note and not chores.advance('tell', ancestor[1], note, updates.tell_forks) then return false end
  end
  return true
end

-- `fields` are the members of an `Update` that say what is now known. A call that `had_no_effect` may be repeated.
function updates.tell(turn, receipt, fields, had_no_effect)
  local input = records.edited_input(turn, receipt) or events.data_at(turn, receipt.call_event):match(',"input":(.*)}$')
  local entry = entries.update(receipt, #input <= LONGEST_INPUT and input, fields)
  local root = spend.root_of(turn)
  local scope, lifted = root.state.scope, had_no_effect and receipt or nil
  leave(scope, entry, archive.history_key(scope))
  if lifted then unknowns.lift(scope, lifted) end
  if turn ~= root and not turn.state.ended then leave(turn.state.scope, entry, key.transcript .. turn.state.scope) end

  local forks = origins.count_forks(scope)
  if forks == 0 then return end
  local news = {entry = entry, since = root.state.created, forks = forks, lifted = lifted}
  call('RPUSH', key.untold .. scope, encode(news))
  chores.advance('tell', scope, chores.note('tell', scope) or {}, updates.tell_forks)
end

-- `outcome` is JSON with a status and a result.
function updates.keep_late_result(turn, receipt, outcome, had_no_effect)
  receipt.late = true
  records.set_field(turn, records.field_of(turn, 'late', receipt.id), outcome)
  updates.tell(turn, receipt, '"late_result":' .. outcome, had_no_effect)
end

function updates.enter(turn)
  local size = 0
  while size < MOST_BYTES_FOR_A_STEP do
    local entry = call('LPOP', key.updates .. turn.state.scope)
    if not entry then return end
    transcript.append(turn, entry)
    size = size + #entry
  end
end

return updates

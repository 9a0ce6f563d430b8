-- Giving turns their own copy of what their events share with a transcript, before it can expire ahead of them.
local budget = require('budget')
local transcript = require('transcript')

local EVENTS_PER_READ = 16
local unsharing = {}

-- Goes through the events that follow the cursor `after`. Gives the cursor to go on from, or nil at their end.
function unsharing.copy_some(turn_id, scope, after)
  local turn = {key = key.turn .. turn_id, state = {scope = scope}}
  while call('EXISTS', turn.key) == 1 do
    local entries = call('XRANGE', key.events .. turn_id, '(' .. after, '+', 'COUNT', EVENTS_PER_READ)
    if #entries == 0 then break end
    for _, entry in ipairs(entries) do
      local fields = entry[2]
      after = entry[1]
      budget.charge(0.25, #fields[4])
      if fields[5] == 'from' then budget.charge(0.5, transcript.keep_copy(turn, fields[6])) end
      if budget.is_spent() then return after end
    end
  end
end

return unsharing

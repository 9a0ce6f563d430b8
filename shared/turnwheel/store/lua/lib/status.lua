-- A turn's status, and the clock of its time limit, which stands still while it waits for a decision.
local fleet = require('fleet')
local indexes = require('indexes')
local tenancy = require('tenancy')
local tree = require('tree')

local status = {}

function status.set(turn, new)
  local state = turn.state
  if state.status then call('ZREM', key.turns .. state.status, turn.id) end
  state.status = new
  indexes.charge(state)
  if state.ended then
    call('ZADD', key.turns .. 'ended', now, turn.id)
  else
    call('ZADD', key.turns .. new, indexes.place(state), turn.id)
  end

  if state.tenant then tenancy.recount(turn) end

  -- A child may have no time limit but its root's.
  if new == 'running' and state.time_left and not state.deadline then
    state.deadline = now + state.time_left
    fleet.set_timer(state.deadline, 'deadline ' .. turn.id)
  elseif new ~= 'running' and state.deadline then
    state.time_left, state.deadline = state.deadline - now, nil
    fleet.clear_timer('deadline ' .. turn.id)
  end
end

-- A call that waits counts in its own turn and in each above it.
function status.count_waiting(turn, change)
  for each in tree.upwards(turn) do
    local state = each.state
    state.waiting = (state.waiting or 0) + change
    local new = state.waiting > 0 and 'waiting' or 'running'
    if not state.ended and state.status ~= new then status.set(each, new) end
  end
end

return status

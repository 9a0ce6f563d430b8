-- How the turns of one root are related. A child's state names its `parent`, and the parent's `call` that it answers.
local nested_calls = require('nested_calls')
local records = require('records')

local MOST_INPUTS = 5
local tree = {}

-- For a loop over a turn and then each above it. While a tree is being erased, it may stop short of the root.
function tree.upwards(turn)
  return function(_, below)
    if not below then return turn end
    return below.state.parent and records.turn(below.state.parent) or nil
  end
end

function tree.is_within(turn, above)
  for each in tree.upwards(turn) do
    if each == above then return true end
  end
  return false
end

-- Whether nobody is left to read the turn's answer. Only a tree that is too large to end in one script has any such.
function tree.is_abandoned(turn)
  for each in tree.upwards(turn) do
    if each.state.abandoned then return true end
  end
  return false
end

-- The ids of a turn's own children, oldest first.
function tree.children_of(turn)
  local ids = {}
  for id in (turn.state.has_children and call('HGET', turn.key, 'children') or ''):gmatch('%S+') do
    ids[#ids + 1] = id
  end
  return ids
end

function tree.add_child(turn, id)
  turn.state.has_children = true
  call('HSET', turn.key, 'children', (call('HGET', turn.key, 'children') or '') .. id .. ' ')
end

-- Each child counts the calls that have ended in it and below it, so that describing them reads no receipt.
function tree.count_ended_call(turn, receipt)
  local is_invented = not (receipt.queue or receipt.waits_for or receipt.kind == 'agent')
  local label = is_invented and receipt.status ~= 'completed' and prose.OTHER_REFUSED_CALLS
    or receipt.name .. ' ' .. receipt.status
  local input = receipt.status == 'unknown' and nested_calls.brief_input(turn, receipt)
  for each in tree.upwards(turn) do
    if not each.state.parent then return end
    each.state.ended_calls = each.state.ended_calls or {}
    local kind = each.state.ended_calls[label] or {count = 0}
    each.state.ended_calls[label], kind.count = kind, kind.count + 1
    if input and kind.count <= MOST_INPUTS + 1 then
      kind.inputs = (kind.inputs and kind.inputs .. ' ' or '') .. (kind.count <= MOST_INPUTS and input or '...')
    end
  end
end

-- What the parent's model reads of a child that gave no answer, as JSON.
function tree.failure_of(child, cause)
  local described, open = {}, child.state.calls
  for label, kind in pairs(child.state.ended_calls or {}) do
    local counted = label .. ' (' .. kind.count .. ')'
    described[#described + 1] = kind.inputs and prose.CALLS_WITH_INPUTS:format(counted, kind.inputs) or counted
    open = open - kind.count
  end
  table.sort(described)
  if open > 0 then described[#described + 1] = prose.CALLS_UNDER_WAY:format(open) end
  return encode(prose.AGENT_STOPPED:format(cause, #described > 0 and table.concat(described, ', ') or prose.NO_CALLS))
end

return tree

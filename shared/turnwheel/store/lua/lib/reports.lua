-- What a caller is told of a turn.
local budget = require('budget')
local records = require('records')
local transcript = require('transcript')

local reports = {}

-- Why nothing is being done for this receipt or its calls, or nil if something is.
local function blocker(turn, receipt)
  local phase = receipt.phase
  if phase == 'sent' then return 'worker' end
  if phase == 'timer' then return receipt.blocked_by end
  if phase == 'waiting' then return receipt.waits_for end
  if phase == 'claimed' then return nil end
  if receipt.child then
    local child = records.turn(receipt.child)
    -- A large tree is not searched to its end, unless a decision is to be found. Something in it is likely running.
    if not child or budget.is_spent() and child.state.status ~= 'waiting' then return nil end
    return blocker(child, records.latest_step(child))
  end
  local found
  for index = receipt.stage or 1, (receipt.next or 1) - 1 do
    local child = records.child_of(turn, receipt, index)
    if child.phase then
      local reason = blocker(turn, child)
      -- A decision that is needed is worth saying, even while other calls run.
      if reason == 'approval' or reason == 'answer' then return reason end
      if found == nil or not reason then found = reason or false end
    end
  end
  return found or nil
end

-- A brief one lacks what the model has said.
function reports.of(turn, is_brief)
  local state = turn.state
  local step = not state.ended and records.latest_step(turn)
  local blocked_by = step and blocker(turn, step)
  if not (step or state.ended) then blocked_by = state.due and 'schedule' or 'session' end
  local progress = is_brief and '{}'
    or transcript.with_shared(turn, call('HGET', turn.key, 'progress') or '{}', state.text_from)
  return '{"turn":"' .. turn.id .. '","state":' .. encode(state)
    .. (blocked_by and ',"blocked_by":"' .. blocked_by .. '"' or '')
    .. ',"progress":' .. progress .. '}'
end

return reports

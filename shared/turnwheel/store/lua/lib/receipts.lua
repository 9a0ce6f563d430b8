-- Closing receipts. What follows from a closing is in flow.lua.
local answers = require('answers')
local celery = require('celery')
local entries = require('entries')
local events = require('events')
local fleet = require('fleet')
local nested_calls = require('nested_calls')
local queues = require('queues')
local records = require('records')
local spend = require('spend')
local status = require('status')
local transcript = require('transcript')
local tree = require('tree')
local turns = require('turns')
local unknowns = require('unknowns')

local LARGEST_JOURNAL = 256 * 1024 * 1024
local CALLS_WITH_MEDIA = 8
local receipts = {}

-- Joins two JSON strings into one, without decoding either.
function receipts.joined(first, second)
  return first:sub(1, -2) .. second:sub(2)
end

function receipts.leave_phase(turn, receipt)
  local phase = receipt.phase
  if phase == 'claimed' then
    call('SREM', key.claims .. receipt.worker, receipt.id .. ' ' .. receipt.token)
    -- A commit clears the estimate first, so this is a response that was cut off.
    if receipt.estimate then spend.add(turn, receipt.name, 'estimated', receipt.estimate) end
    receipt.estimate = nil
  elseif phase == 'sent' or phase == 'timer' then
    queues.withdraw(receipt)
  elseif phase == 'waiting' then
    fleet.clear_timer('wait ' .. receipt.id)
    status.count_waiting(turn, -1)
  end
  receipt.phase = nil
end

function receipts.close(turn, receipt, outcome)
  local by_its_task = receipt.phase == 'claimed' and receipt.committed == receipt.token
  receipts.leave_phase(turn, receipt)
  receipt.status, receipt.ended = outcome, now
  -- `committed` says the same. Only an unknown call can still be sent a late result.
  if by_its_task and outcome ~= 'unknown' then receipt.token = nil end
  if receipt.worker then celery.announce_ending(turn, receipt) end
  if receipt.kind ~= 'step' and not by_its_task then
    -- Only a registered tool has a queue, so no invented name becomes a metric's label.
    fleet.tally('call ' .. outcome .. ' ' .. ((receipt.queue or receipt.child) and receipt.name or ''))
  end
end

local function tell_cell(turn, receipt, result)
  local cell, outcome = records.parent_of(turn, receipt), receipt.status
  if cell.is_closing then return end
  cell.journaled = (cell.journaled or 0) + #result
  if cell.journaled > LARGEST_JOURNAL and outcome == 'completed' then
    outcome, result = 'failed', encode(prose.JOURNAL_FULL)
  end
  call('XADD', key.journal .. turn.id, (cell.round + 2) .. '-*',
    'at', now, 'index', receipt.id:match('%d+$'), 'status', outcome, 'result', result)
end

-- A cell cannot hold images, so those of its first calls go to the model with its own result.
local function pass_on_media(turn, receipt, media)
  if receipt.nested and media then
    local cell = records.parent_of(turn, receipt)
    cell.media = cell.media or {}
    if #cell.media < CALLS_WITH_MEDIA then cell.media[#cell.media + 1] = media:sub(2, -2) end
  elseif receipt.media then
    media, receipt.media = '[' .. table.concat(receipt.media, ',') .. ']', nil
  end
  return media
end

-- Every call ends here, so each has exactly one result in the history that its caller reads. `result` is JSON.
function receipts.close_call(turn, receipt, outcome, result, whole_result, media)
  receipts.close(turn, receipt, outcome)
  local early_answer = receipt.answer and answers.take_early(turn, receipt)
  if outcome == 'unknown' then
    unknowns.note(turn, receipt)
    if early_answer then answers.keep_late(turn, receipt, early_answer) end
  end
  if turn.state.parent then tree.count_ended_call(turn, receipt) end
  local made = (receipt.calls or 0) > 0 and nested_calls.describe(turn, receipt)
  if outcome ~= 'completed' and (made or receipt.kind == 'cell' and outcome == 'unknown') then
    result = receipts.joined(result, encode(prose.CELL_CALLS:format(made or prose.NO_CALLS)))
  end
  media = pass_on_media(turn, receipt, media)
  local fields = '"status":"' .. outcome .. '","result":' .. result .. (media and ',"media":' .. media or '')
  if receipt.nested then
    tell_cell(turn, receipt, whole_result or result)
  else
    local more = made and ',"nested_calls":' .. encode(made) or ''
    if receipt.edited then more = more .. ',"approved_input":' .. records.edited_input(turn, receipt) end
    transcript.append(turn, entries.result(receipt, fields .. more), result)
  end
  receipt.result_event = events.emit(turn, 'tool.result',
    '{"receipt_id":"' .. receipt.id .. '","name":' .. encode(receipt.name) .. ',' .. fields .. '}')

  if receipt.kind == 'cell' then
    receipt.checkpoint = nil
    call('UNLINK', key.journal .. turn.id)
    call('HDEL', turn.key, 'snapshot')
  end
end

-- What the model reads of a call that no worker took. A client may have run its tool without answering,
-- so the model must not think that one safe to repeat.
function receipts.unclaimed_result(receipt, cause)
  local was_asked = receipt.phase == 'waiting' and receipt.waits_for == 'answer'
  return encode((was_asked and prose.OUTCOME_UNKNOWN or prose.NOT_STARTED):format(cause))
end

-- For a receipt that is about to be closed, or has been.
function receipts.abort_calls(turn, receipt, cause, tasks)
  receipt.is_closing = true
  for index = 1, receipt.calls or 0 do
    local child = records.child_of(turn, receipt, index)
    if child.phase then receipts.abort(turn, child, cause, tasks) end
  end
  receipt.is_closing = nil
end

-- Closes a receipt and all that is open below it. Gives `tasks`, with the ids of those to revoke added.
function receipts.abort(turn, receipt, cause, tasks)
  receipts.abort_calls(turn, receipt, cause, tasks)
  if not receipt.phase then return tasks end
  if receipt.phase == 'sent' or receipt.phase == 'claimed' then tasks[#tasks + 1] = receipt.id end
  if receipt.kind == 'step' then
    receipts.close(turn, receipt, receipt.started and 'unknown' or 'cancelled')
  elseif receipt.child then
    receipts.close_call(turn, receipt, 'failed', turns.stop_child(receipt.child, cause))
  elseif receipt.started then
    receipts.close_call(turn, receipt, 'unknown', encode(prose.OUTCOME_UNKNOWN:format(cause)))
  else
    receipts.close_call(turn, receipt, 'cancelled', receipts.unclaimed_result(receipt, cause))
  end
  return tasks
end

return receipts

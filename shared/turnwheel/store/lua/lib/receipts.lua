-- Opening and closing receipts. What follows from a closing is in flow.lua.
local LARGEST_JOURNAL = 256 * 1024 * 1024
local CALLS_WITH_MEDIA = 8

local function set_status(turn, status)
  local state = turn.state
  if state.status then call('ZREM', key.turns .. state.status, turn.id) end
  state.status = status
  if state.ended then
    call('ZADD', key.turns .. 'ended', now, turn.id)
  else
    call('ZADD', key.turns .. status, state.created, turn.id)
  end
end

local function start_clock(turn)
  turn.state.deadline = now + turn.state.time_left
  set_timer(turn.state.deadline, 'deadline ' .. turn.id)
end

local function stop_clock(turn)
  local state = turn.state
  if not state.deadline then return end
  state.time_left, state.deadline = state.deadline - now, nil
  call('ZREM', key.timers, 'deadline ' .. turn.id)
end

local function leave_phase(turn, receipt)
  local phase = receipt.phase
  receipt.phase = nil
  if phase == 'claimed' then
    call('SREM', key.claims .. receipt.worker, receipt.id .. ' ' .. receipt.token)
  elseif phase == 'sent' then
    call('ZREM', key.unclaimed .. receipt.queue, receipt.id)
  elseif phase == 'timer' then
    call('ZREM', key.timers, 'send ' .. receipt.id)
  elseif phase == 'waiting' then
    call('ZREM', key.timers, 'wait ' .. receipt.id)
    turn.state.waiting = turn.state.waiting - 1
    if turn.state.waiting == 0 and not turn.state.ended then
      set_status(turn, 'running')
      start_clock(turn)
    end
  end
  receipt.sent, receipt.due = nil, nil
end

local function close(turn, receipt, status)
  local by_its_task = receipt.phase == 'claimed' and receipt.committed == receipt.token
  leave_phase(turn, receipt)
  receipt.status, receipt.ended = status, now
  if receipt.worker then announce_ending(turn, receipt) end
  if receipt.kind ~= 'step' and not by_its_task then
    -- Only a registered tool has a queue, so no invented name becomes a metric's label.
    tally('call ' .. status .. ' ' .. (receipt.queue and receipt.name or ''))
  end
end

local function tell_cell(turn, receipt, result)
  local cell, status = parent_of(turn, receipt), receipt.status
  cell.journaled = (cell.journaled or 0) + #result
  if cell.journaled > LARGEST_JOURNAL and status == 'completed' then
    status, result = 'failed', '"The call completed, but one cell may receive only 256 MiB of results."'
  end
  call('XADD', key.journal .. turn.id, (cell.round + 2) .. '-*',
    'at', now, 'index', receipt.id:match('%d+$'), 'status', status, 'result', result)
end

-- A cell cannot hold images, so those of its first calls go to the model with its own result.
local function pass_on_media(turn, receipt, media)
  if receipt.nested and media then
    local cell = parent_of(turn, receipt)
    cell.media = cell.media or {}
    if #cell.media < CALLS_WITH_MEDIA then cell.media[#cell.media + 1] = media:sub(2, -2) end
  elseif receipt.media then
    media, receipt.media = '[' .. table.concat(receipt.media, ',') .. ']', nil
  end
  return media
end

-- Every call ends here, so each has exactly one result in the history that its caller reads.
local function close_call(turn, receipt, status, result, whole_result, media)
  close(turn, receipt, status)
  if status == 'unknown' and receipt.fingerprint then
    turn.state.has_unknown = true
    call('HSET', turn.key, 'unknown-' .. receipt.fingerprint, 1)
  end
  media = pass_on_media(turn, receipt, media)
  local outcome = '"status":"' .. status .. '","result":' .. result .. (media and ',"media":' .. media or '') .. '}'
  receipt.result_event = emit(turn, 'tool.result',
    '{"receipt_id":"' .. receipt.id .. '","name":' .. encode(receipt.name) .. ',' .. outcome)
  if receipt.nested then
    tell_cell(turn, receipt, whole_result or result)
  else
    call('RPUSH', key.transcript .. turn.state.scope, '{"role":"tool","receipt_id":"' .. receipt.id .. '",' .. outcome)
  end
  if receipt.kind == 'cell' then
    receipt.checkpoint = nil
    call('UNLINK', key.journal .. turn.id)
    call('HDEL', turn.key, 'snapshot')
  end
end

local function add_calls(turn, parent, calls)
  local state = turn.state
  parent.next, parent.calls = (parent.calls or 0) + 1, parent.calls or 0
  for _, planned in ipairs(calls) do
    parent.calls = parent.calls + 1
    local receipt = add_receipt(turn, parent.id .. '-' .. parent.calls, planned.receipt)
    receipt.status, receipt.phase, receipt.created = 'queued', 'held', now
    receipt.nested = parent.kind == 'cell' or nil
    receipt.call_event = emit(turn, 'tool.call', '{"receipt_id":"' .. receipt.id .. '","name":'
      .. encode(receipt.name) .. ',"input":' .. payload(planned.input) .. '}')
    state.calls = state.calls + 1
    if planned.status then
      close_call(turn, receipt, planned.status, payload(planned.result))
    elseif state.calls > state.max_calls then
      state.out_of_calls = true
      close_call(turn, receipt, 'cancelled',
        encode('This call was not started: the turn reached its limit of ' .. state.max_calls .. ' tool calls.'))
    end
  end
end

local function unknown_outcome(cause)
  return 'The outcome of this call is unknown: ' .. cause .. ' after it started. It may or may not have taken effect.'
end

-- A client may have run its tool without answering, so the model must not think that safe to repeat.
local function unclaimed_outcome(receipt, cause)
  local was_asked = receipt.phase == 'waiting' and receipt.waits_for == 'answer'
  return was_asked and unknown_outcome(cause) or 'This call was not started: ' .. cause .. '.'
end

-- Nested calls are not in the transcript, so a cell that does not complete must say what it had done.
local function describe_nested_calls(turn, cell)
  local counts, kinds = {}, {}
  for index = 1, cell.calls or 0 do
    local nested = child_of(turn, cell, index)
    local kind = nested.name .. ' ' .. nested.status
    if not counts[kind] then kinds[#kinds + 1] = kind end
    counts[kind] = (counts[kind] or 0) + 1
  end
  for position, kind in ipairs(kinds) do kinds[position] = kind .. ' (' .. counts[kind] .. ')' end
  return #kinds > 0 and ' Its calls: ' .. table.concat(kinds, ', ') .. '.' or ' It made no calls.'
end

-- Closes a receipt and all that is open below it. Adds the tasks that should be revoked to `tasks`.
local function abort(turn, receipt, cause, tasks)
  for index = 1, receipt.calls or 0 do
    local child = child_of(turn, receipt, index)
    if child.phase then abort(turn, child, cause, tasks) end
  end
  if not receipt.phase then return end
  if receipt.phase == 'sent' or receipt.phase == 'claimed' then tasks[#tasks + 1] = receipt.id end
  if receipt.kind == 'step' then
    close(turn, receipt, receipt.started and 'unknown' or 'cancelled')
  elseif receipt.started then
    local nested = receipt.kind == 'cell' and describe_nested_calls(turn, receipt) or ''
    close_call(turn, receipt, 'unknown', encode(unknown_outcome(cause) .. nested))
  else
    close_call(turn, receipt, 'cancelled', encode(unclaimed_outcome(receipt, cause)))
  end
end

local function store_media(scope, media)
  for digest, position in pairs(media or {}) do
    call('HSETNX', key.media .. scope, digest, payload(position))
  end
end

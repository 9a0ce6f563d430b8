-- Giving a receipt to a worker, with all that its task needs.

local function start_turn(turn, step)
  local state = turn.state
  state.started = now
  step.queue = STEPS_QUEUE
  state.history_from = state.session and tonumber(call('HGET', key.trimmed .. state.scope, state.model)) or 0
  state.turn_from = call('RPUSH', key.transcript .. state.scope, call('HGET', turn.key, 'input')) - 1
  call('HDEL', turn.key, 'input')
  set_status(turn, 'running')
  start_clock(turn)
  emit(turn, 'turn.started', '{"status":"running"}')
end

-- A round's time is fixed by its first claim, so that every attempt and every replay sees the same one.
local function start_round(turn, cell)
  cell.round = cell.round or 0
  if cell.clocked == cell.round then return end
  cell.clocked = cell.round
  call('XADD', key.journal .. turn.id, (cell.round + 1) .. '-*', 'at', now)
end

-- A token is good once: a delayed copy of an old claim must not take the receipt again.
local function is_spent(turn, receipt, token)
  return receipt.token and (receipt.token == token or call('HEXISTS', turn.key, 'token-' .. token) == 1)
end

local function take(turn, receipt, token, worker)
  if receipt.token then set_field(turn, 'token-' .. receipt.token, 1) end
  receipt.phase, receipt.status, receipt.token, receipt.worker = 'claimed', 'running', token, worker
  local is_next_round = receipt.round ~= receipt.clocked
  receipt.attempt, receipt.started = (receipt.attempt or 0) + (is_next_round and 0 or 1), receipt.started or now
  call('SADD', key.claims .. worker, receipt.id .. ' ' .. token)
  -- A worker that was taken for dead is watched again from its next claim.
  call('ZADD', key.workers, 'NX', now, worker)
  if not turn.state.started then start_turn(turn, receipt) end
  if receipt.kind == 'cell' then start_round(turn, receipt) end
end

local function grant(turn, receipt, waited, known_entries)
  local state = turn.state
  local header = {attempt = receipt.attempt, waited = waited, scope = state.scope, session = state.session}
  if turn.context == nil then turn.context = call('HGET', turn.key, 'context') end
  if receipt.kind ~= 'step' then
    header.nested, header.approved = receipt.nested, receipt.decision ~= nil
    header.round, header.checkpoint = receipt.round, receipt.checkpoint
    return {'claimed', encode(header), turn.context, event_data(turn, receipt.call_event)}
  end
  header.history_from, header.turn_from, header.known_entries = state.history_from, state.turn_from, known_entries
  return {'claimed', encode(header), turn.context, call('HGET', turn.key, 'progress'),
    not known_entries and call('HGET', turn.key, 'options'),
    call('LRANGE', key.transcript .. state.scope, state.turn_from + (known_entries or 0), -1)}
end

-- Gives {'claimed', header, ...}, {'deferred', delay}, or {'refused', status} to a duplicate.
local function answer_claim(claim, worker)
  local turn, receipt = locate(claim.receipt)
  if not receipt then return {'refused', 'cancelled'} end
  local token, waited = claim.token, 0
  if not holds(receipt, token) then
    if receipt.phase ~= 'sent' or is_spent(turn, receipt, token) then return {'refused', receipt.status} end
    waited = now - receipt.sent
    leave_phase(turn, receipt)
    local due = receipt.kind == 'step' and paced_until(turn, receipt, tonumber(token:sub(1, 4), 16) / 65536)
    if due then
      send_at(receipt, due)
      return {'deferred', due - now}
    end
    take(turn, receipt, token, worker)
  end
  return grant(turn, receipt, waited, claim.known_entries)
end

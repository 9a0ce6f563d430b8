-- Reading store format 1, whose keys have the same kinds as ours under the bare prefix, `args.old`.
local fleet = require('fleet')
local origins = require('origins')
local queues = require('queues')
local records = require('records')
local unknowns = require('unknowns')

-- Work is counted in bytes copied. A command costs about as much as a thousand.
local MOST_WORK, COST_OF_A_COMMAND = 1000000, 1000
local MOST_LATER_TURNS = 200
local format1 = {}
format1.work = 0

function format1.charge(bytes, commands)
  format1.work = format1.work + bytes + (commands or 2) * COST_OF_A_COMMAND
end

function format1.has_done_enough()
  return format1.work >= MOST_WORK
end

function format1.move(from, to)
  if call('EXISTS', from) == 0 then return end
  call('RENAME', from, to)
  format1.charge(0)
end

local function counters(usage, cost)
  local counted = {}
  for name, count in pairs(cjson.decode(usage)) do counted[name] = count > 0 and count or nil end
  local dollars, fraction = cost:match('^"(%d+)%.?(%d*)"$')
  if not dollars then
    counted.unpriced = 1
    return counted
  end
  fraction = fraction .. string.rep('0', 15)
  counted.micro_usd, counted.femto_usd = tonumber(dollars .. fraction:sub(1, 6)), tonumber(fraction:sub(7, 15))
  return counted
end

-- Usage and cost move from the progress into the state. The rest of the progress may hold a model's JSON.
local function convert_progress(turn)
  local progress = call('HGET', turn.key, 'progress') or ''
  local toolset, cost, usage, steps, rest =
    progress:match('^{("toolset":"%x*"),"cost":([^,]+),"usage":(%b{}),("steps":%d+),"failures":%d+()')
  if not toolset then return end
  turn.state.spent = counters(usage, cost)
  call('HSET', turn.key, 'progress', '{' .. toolset .. ',' .. steps .. progress:sub(rest))
end

-- An entry's kind was told by its role and its second key.
local ENTRY_STARTS = {
  ['{"role":"user","turn_id"'] = '{"kind":"input","turn_id"',
  ['{"role":"user","review":true'] = '{"kind":"note","review":true',
  ['{"role":"user","note":true'] = '{"kind":"note"',
  ['{"role":"assistant"'] = '{"kind":"response"',
  ['{"role":"tool"'] = '{"kind":"result"',
  ['{"role":"notice","notice"'] = '{"kind":"refusal","cause"',
}

function format1.entry(entry)
  for old, new in pairs(ENTRY_STARTS) do
    if entry:sub(1, #old) == old then return new .. entry:sub(#old + 1) end
  end
  return entry
end

-- Gives an open receipt its message or its timer again, and likewise its calls.
local function rearm(turn, receipt)
  format1.charge(0, receipt.phase and 10 or 4)
  receipt.checkpoint, receipt.trail, receipt.reserved = receipt.trail, nil, nil
  if receipt.phase == 'sent' then
    queues.send(turn, receipt)
  elseif receipt.phase == 'timer' then
    queues.send_at(receipt, receipt.due)
  elseif receipt.phase == 'claimed' then
    fleet.set_timer(now, 'lost ' .. receipt.id .. ' ' .. receipt.token)
  elseif receipt.phase == 'waiting' then
    local timer = 'wait ' .. receipt.id
    fleet.set_timer(call('ZSCORE', args.old .. 'timers', timer) or now + turn.state.waiting_time, timer)
  end
  for index = 1, receipt.calls or 0 do rearm(turn, records.child_of(turn, receipt, index)) end
end

local function set_going(turn)
  local state, step = turn.state, records.latest_step(turn)
  call('ZREM', args.old .. 'turns:' .. state.status, turn.id)
  call('ZADD', key.turns .. state.status, state.created, turn.id)
  if state.deadline then fleet.set_timer(state.deadline, 'deadline ' .. turn.id) end
  if step then rearm(turn, step) end
  -- An old client may still cancel a turn that has not moved. That must not release one that has.
  local first_in_line = call('LINDEX', args.old .. 'lineup:' .. state.scope, 0)
  if first_in_line then format1.move_turn(first_in_line) end
end

-- Asks a key that may have moved by now, or not.
local function either(command, kind, id, ...)
  local name = args.old .. kind .. ':' .. id
  return call(command, call('EXISTS', name) == 1 and name or key.partition .. kind .. ':' .. id, ...)
end

local function state_of(id)
  local stored = either('HGET', 'turn', id, 'state')
  format1.charge(#(stored or ''))
  return stored and cjson.decode(stored) or {}
end

-- Whether this turn or a later one completed before the session's first unfinished turn, if any, was submitted.
local function has_been_heard_of(turn)
  local scope = turn.state.scope
  local rank = turn.state.session and either('ZRANK', 'members', scope, turn.id)
  for _, id in ipairs(rank and either('ZRANGE', 'members', scope, rank, rank + MOST_LATER_TURNS) or {}) do
    local later = state_of(id)
    if later.status == 'completed' then
      local asking = call('LINDEX', args.old .. 'lineup:' .. scope, 0) or call('LINDEX', key.pending .. scope, 0)
      return not asking or (state_of(asking).created or 0) >= later.ended
    end
  end
end

-- Each turn had a guard of its own, which now passes to its scope.
local function convert_unknown_calls(turn)
  local scope, fields, is_guarded = turn.state.scope, call('HKEYS', turn.key), not has_been_heard_of(turn)
  format1.charge(300 * #fields)
  for _, field in ipairs(fields) do
    if field:find('^unknown%-') then call('HDEL', turn.key, field) end
    local stored = is_guarded and field:find('^receipt%-') and call('HGET', turn.key, field)
    if stored and stored:find('"status":"unknown"', 1, true) then
      unknowns.guard(scope, {id = turn.id .. field:sub(#'receipt' + 1), fingerprint = cjson.decode(stored).fingerprint})
    end
  end
  local moved = key.transcript .. scope
  local history = call('EXISTS', moved) == 1 and moved or args.old .. 'transcript:' .. scope
  records.expire_with(key.unknown .. scope, history)
  if turn.state.session then origins.note_unknown_call(scope, history) end
end

-- A receipt that has been opened is indexed when it is saved.
local function list_unknown_calls(turn)
  local fields = call('HKEYS', turn.key)
  format1.charge(0, #fields)
  for _, field in ipairs(fields) do
    if field:find('^receipt%-%d+%-') and call('HGET', turn.key, field):find('"status":"unknown"', 1, true) then
      records.locate(turn.id .. field:sub(#'receipt' + 1))
    end
  end
end

-- Moves a turn with its events, unless that has been done. The caller saves it.
function format1.move_turn(id)
  if call('EXISTS', args.old .. 'turn:' .. id) == 0 then return end
  for _, kind in ipairs({'turn', 'events', 'journal'}) do
    format1.move(args.old .. kind .. ':' .. id, key.partition .. kind .. ':' .. id)
  end
  local turn = records.turn(id)
  local state, input = turn.state, call('HGET', turn.key, 'input')
  format1.charge(call('HSTRLEN', turn.key, 'progress') + #(input or ''), 10)
  convert_progress(turn)
  if input then records.set_field(turn, 'input', format1.entry(input)) end
  if state.has_unknown then convert_unknown_calls(turn) end
  if state.calls > 0 then list_unknown_calls(turn) end
  state.has_unknown, state.history_from, state.readers, state.waiters = nil, nil, nil, nil
  if not state.ended then set_going(turn) end
end

return format1

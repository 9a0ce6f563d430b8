-- Reading store format 1, whose keys have the same kinds as ours under the bare prefix, `args.old`.
local records = require('records')

local format1 = {}

function format1.move(from, to)
  if call('EXISTS', from) == 1 then call('RENAME', from, to) end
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

-- Moves a turn with its events, and gives it. The caller writes it. Gives nil if it has been moved already.
function format1.move_turn(id)
  if call('EXISTS', args.old .. 'turn:' .. id) == 0 then return nil end
  for _, kind in ipairs({'turn', 'events', 'journal'}) do
    format1.move(args.old .. kind .. ':' .. id, key.partition .. kind .. ':' .. id)
  end
  local turn = records.turn(id)
  local state = turn.state
  convert_progress(turn)
  local input = call('HGET', turn.key, 'input')
  if input then records.set_field(turn, 'input', format1.entry(input)) end
  for _, field in ipairs(state.has_unknown and call('HKEYS', turn.key) or {}) do
    if field:find('^unknown%-') then
      state.unknown = state.unknown or {}
      state.unknown[field:sub(9)] = true
      call('HDEL', turn.key, field)
    end
  end
  state.has_unknown, state.history_from, state.readers, state.waiters = nil, nil, nil, nil
  return turn
end

return format1

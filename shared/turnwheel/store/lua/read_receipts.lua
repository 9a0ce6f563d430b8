-- Reads some of a turn's receipts, in order, from `args.first` or from the start. Replies with the id of the next
-- or false, and each as {id, record, call event, result event, late result, payment, edited input}.
local events = require('events')
local records = require('records')
local tree = require('tree')

local MOST_RECEIPTS, MOST_BYTES = 500, 1024 * 1024

local turn = records.callers_turn(args.turn)
if not turn then return false end
-- It may be a sub-agent's.
local owner = records.turn((args.first or turn.id):match('^[^-]*'))
if not owner or not tree.is_within(owner, turn) then return {false, {}} end
turn = owner

local function field(kind, id)
  return call('HGET', turn.key, records.field_of(turn, kind, id))
end

-- Its first call, or else the next beside it or beside one of its parents.
local function following(id)
  if field('receipt', id .. '-1') then return id .. '-1' end
  while id ~= turn.id do
    local parent, number = id:match('^(.*)%-(%d+)$')
    if field('receipt', parent .. '-' .. number + 1) then return parent .. '-' .. number + 1 end
    id = parent
  end
  return false
end

local function event_at(cursor)
  return cursor and not args.is_brief and events.data_at(turn, cursor) or false
end

local found, size, id = {}, 0, args.first or following(turn.id)
while id and #found < (args.most or MOST_RECEIPTS) and size < MOST_BYTES do
  local record = field('receipt', id)
  if not record then return {false, found} end
  local receipt = cjson.decode(record)
  local row = {
    id, record, event_at(receipt.call_event), event_at(receipt.result_event), field('late', id), field('payment', id),
    field('edited', id),
  }
  for _, part in ipairs(row) do size = size + #(part or '') end
  found[#found + 1], id = row, following(id)
end
return {id, found}

-- Reads some of a turn's receipts, in order, from `args.first` or from the start. Replies with the id of the next
-- or false, and a row for each.
local receipt_rows = require('receipt_rows')
local records = require('records')
local tree = require('tree')

local MOST_RECEIPTS = 500

local turn = records.callers_turn(args.turn)
if not turn then return false end
-- It may be a sub-agent's.
local owner = records.turn((args.first or turn.id):match('^[^-]*'))
if not owner or not tree.is_within(owner, turn) then return {false, {}} end
turn = owner

local function exists(id)
  return call('HEXISTS', turn.key, records.field_of(turn, 'receipt', id)) == 1
end

-- Its first call, or else the next beside it or beside one of its parents.
local function following(id)
  if exists(id .. '-1') then return id .. '-1' end
  while id ~= turn.id do
    local parent, number = id:match('^(.*)%-(%d+)$')
    if exists(parent .. '-' .. number + 1) then return parent .. '-' .. number + 1 end
    id = parent
  end
  return false
end

local found, total, id = {}, 0, args.first or following(turn.id)
while id and #found < (args.most or MOST_RECEIPTS) and total < receipt_rows.MOST_BYTES do
  local row, size = receipt_rows.of(turn, id, args.is_brief)
  if not row then return {false, found} end
  found[#found + 1], total, id = row, total + size, following(id)
end
return {id, found}

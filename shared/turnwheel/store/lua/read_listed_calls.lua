-- Reads the first of the receipts `args.ids`, and as many more as fit. They may be of any turns.
-- Replies with a row for each, which is empty if its turn has no such receipt, and false if there is no such turn.
local receipt_rows = require('receipt_rows')
local records = require('records')

local found, total = {}, 0
for position, id in ipairs(args.ids) do
  local turn = records.callers_turn(id:match('^[^-]*'))
  found[position] = false
  if turn then
    local row, size = receipt_rows.of(turn, id)
    found[position], total = row or {}, total + (size or 0)
  end
  if total >= receipt_rows.MOST_BYTES then break end
end
return found

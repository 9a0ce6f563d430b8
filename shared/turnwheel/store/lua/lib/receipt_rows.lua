-- Receipts as callers read them. turnwheel/store/records.py decodes a row.
local events = require('events')
local records = require('records')

local receipt_rows = {}
receipt_rows.MOST_BYTES = 1024 * 1024

-- Gives {id, record, call event, result event, late result, payment, edited input} and its size, or nothing.
function receipt_rows.of(turn, id, is_brief)
  local function field(kind)
    return call('HGET', turn.key, records.field_of(turn, kind, id))
  end
  local function event_at(cursor)
    return cursor and events.data_at(turn, cursor) or false
  end

  local record = field('receipt')
  if not record then return nil end
  local receipt, size = is_brief and {} or cjson.decode(record), 0
  local row = {
    id, record, event_at(receipt.call_event), event_at(receipt.result_event), field('late'), field('payment'),
    field('edited'),
  }
  for _, part in ipairs(row) do size = size + #(part or '') end
  return row, size
end

return receipt_rows

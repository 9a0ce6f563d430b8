-- A response that was cut off by its turn's ending. Whatever a reader could see of it stays in the history.
local entries = require('entries')
local events = require('events')
local transcript = require('transcript')

local MOST_EVENTS = 500
local interruptions = {}

-- Escaped for JSON. An earlier attempt's text is behind a `model.retrying`, which told readers to drop it.
local function text_shown(turn, step)
  events.close_draft(turn)
  local pieces, before = {}, '+'
  for _ = 1, MOST_EVENTS do
    local event = call('XREVRANGE', key.events .. turn.id, before, '-', 'COUNT', 1)[1]
    local kind = event and event[2][2]
    if kind == 'assistant.delta' then
      local text, receipt_id =
        events.data_at(turn, event[1]):match('^{"text":"(.*)","attempt":%d+,"receipt_id":"([^"]*)"}$')
      if receipt_id ~= step.id then break end
      table.insert(pieces, 1, text)
    elseif kind ~= 'reasoning.delta' and kind ~= 'turn.steered' then
      break
    end
    before = '(' .. event[1]
  end
  return table.concat(pieces)
end

function interruptions.keep_text(turn, step)
  local text = text_shown(turn, step)
  if not text:gsub('\\[nrt]', ''):find('%S') then return end
  transcript.append(turn, entries.interrupted_response(step, text))
end

return interruptions

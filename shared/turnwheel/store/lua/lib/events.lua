-- A turn's events.
--
-- Deltas of one kind that follow each other are a run. While it grows it is the turn's draft: a string in which
-- each delta is a line of text, and a line with the bytes of text so far. The next event moves it to the stream, as
-- one entry whose `cuts` are the deltas' sizes. A run has a millisecond to itself, and a delta's cursor is
-- "<that millisecond>-<bytes so far>", so readers get the same events from the draft and from the entry.
--
-- A long text or result that the transcript holds too is stored as null, and `from` says where it is found.
local news = require('news')
local records = require('records')
local transcript = require('transcript')

local DELTA_OPENING = '{"text":"'
local ENTRIES_PER_READ = 16
local DRAFT_DELTA = '([^\n]*)\n(%d+)\n'
local events = {}

local function delta(draft, text)
  return DELTA_OPENING .. text .. '","attempt":' .. draft.attempt .. ',"receipt_id":"' .. draft.receipt .. '"}'
end

local function latest_stored(turn)
  local last = call('XREVRANGE', key.events .. turn.id, '+', '-', 'COUNT', 1)[1]
  return last and last[1] or '0-0'
end

-- `...` are more fields, and their values.
local function store(turn, cursor, kind, data, ...)
  local stream, shorter, from = key.events .. turn.id, transcript.without_shared(turn, data)
  if not from then return call('XADD', stream, cursor, 'type', kind, 'data', data, ...) end
  return call('XADD', stream, cursor, 'type', kind, 'data', shorter, 'from', from, ...)
end

local function data_of(turn, fields)
  return transcript.with_shared(turn, fields[4], fields[5] == 'from' and fields[6])
end

-- The bytes of the draft's text. What this script has added to it is `unsaved`.
function events.draft_size(turn)
  turn.draft_size = turn.draft_size
    or turn.state.draft and tonumber(call('GETRANGE', key.draft .. turn.id, -12, -1):match('(%d+)\n$')) or 0
  return turn.draft_size
end

function events.close_draft(turn)
  local draft = turn.state.draft
  if not draft then return end
  local texts, cuts = {}, {}
  for text in ((call('GETDEL', key.draft .. turn.id) or '') .. (turn.unsaved or '')):gmatch(DRAFT_DELTA) do
    texts[#texts + 1], cuts[#cuts + 1] = text, string.format('%d', #text)
  end
  local text = table.concat(texts)
  store(turn, draft.at .. '-' .. #text, draft.kind, delta(draft, text), 'cuts', table.concat(cuts, ' '))
  turn.state.draft, turn.unsaved, turn.draft_size = nil, nil, 0
  if turn.state.streamed then turn.state.streamed.closed = turn.state.streamed.closed + #text end
end

-- Adds to the draft, or to a new one for this step and `kind` if there is none. `text` is escaped for JSON.
function events.extend_draft(turn, step, kind, text)
  local draft, size = turn.state.draft, events.draft_size(turn)
  local before = draft and draft.at .. '-' .. size or latest_stored(turn)
  if not draft then
    local at = math.max(now, before:match('%d+') + 1)
    draft = {at = tostring(at), kind = kind, receipt = step.id, attempt = step.attempt}
    turn.state.draft = draft
  end
  turn.draft_size = size + #text
  turn.unsaved = (turn.unsaved or '') .. text .. '\n' .. turn.draft_size .. '\n'
  if turn.state.readers then news.add(turn, before, draft.at .. '-' .. turn.draft_size, kind, delta(draft, text)) end
end

function events.save_draft(turn)
  if turn.unsaved then call('APPEND', key.draft .. turn.id, turn.unsaved) end
  turn.unsaved = nil
end

function events.emit(turn, kind, data)
  events.close_draft(turn)
  local readers = turn.state.readers
  local before = readers and not turn.news and latest_stored(turn)
  local cursor = store(turn, '*', kind, data)
  turn.emitted[cursor] = data
  if readers then news.add(turn, before, cursor, kind, data) end
  return cursor
end

function events.emit_with_webhook(turn, kind, data)
  -- The outbox reads its events as they are stored.
  local shared = turn.shared
  turn.shared = nil
  local cursor = events.emit(turn, kind, data)
  turn.shared = shared
  -- A sub-agent's news reaches its root's.
  if not turn.state.parent and call('HEXISTS', key.meta, 'webhooks') == 1 then
    call('ZADD', key.outbox, now, turn.id .. ' ' .. cursor)
    records.set_field(turn, 'webhook-' .. cursor, '{}')
  end
end

function events.data_at(turn, cursor)
  return turn.emitted[cursor] or data_of(turn, call('XRANGE', key.events .. turn.id, cursor, cursor)[1][2])
end

-- A stream's entry as {cursor, type, data, cuts or ''}, which turnwheel/store/records.py makes events of.
function events.whole(turn, entry)
  local fields = entry[2]
  return {entry[1], fields[2], data_of(turn, fields), fields[#fields - 1] == 'cuts' and fields[#fields] or ''}
end

-- Gives the entries that end after a cursor, and then the draft's deltas in the same form, until they pass either
-- limit. Also gives whether there may be more.
function events.read(turn, after, most_entries, most_bytes)
  local found, size, from = {}, 0, after
  local function is_full()
    return #found == most_entries or size >= most_bytes
  end
  local function add(entry)
    found[#found + 1], size = entry, size + #entry[3]
  end

  repeat
    local entries = call('XRANGE', key.events .. turn.id, '(' .. from, '+', 'COUNT', ENTRIES_PER_READ)
    for _, entry in ipairs(entries) do
      if is_full() then return found, true end
      from = entry[1]
      add(events.whole(turn, entry))
    end
  until #entries < ENTRIES_PER_READ

  local draft, millisecond, sequence = turn.state.draft, after:match('(%d+)-(%d+)')
  if not draft or tonumber(draft.at) < tonumber(millisecond) then return found, false end
  local seen = tonumber(draft.at) == tonumber(millisecond) and tonumber(sequence) or -1
  for text, so_far in (call('GET', key.draft .. turn.id) or ''):gmatch(DRAFT_DELTA) do
    if tonumber(so_far) > seen then
      if is_full() then return found, true end
      add({draft.at .. '-' .. so_far, draft.kind, delta(draft, text), ''})
    end
  end
  return found, false
end

return events

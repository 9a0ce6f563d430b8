-- Reads one part for each of the first few jobs. Replies with each as {values, where the next part begins or false}.
-- store/archive/parts.py says what the values are. A turn's parts have all that they shared with the transcript.
local archive = require('archive')
local budget = require('budget')
local events = require('events')
local records = require('records')
local transcript = require('transcript')

local MOST_VALUES, MOST_BYTES = 1000, 512 * 1024
local FIELDS_PER_SCAN, EVENTS_PER_READ = 10, 16
local values, size

-- Says whether the part is full.
local function add(...)
  for _, value in ipairs({...}) do values[#values + 1], size = value, size + #value end
  return #values >= MOST_VALUES or size >= MOST_BYTES
end

local function scan(name, cursor, whole_value)
  local is_full
  repeat
    local page = call('HSCAN', name, cursor, 'COUNT', FIELDS_PER_SCAN)
    local found = page[2]
    for position = 1, #found, 2 do is_full = add(found[position], whole_value(found[position], found[position + 1])) end
    cursor = page[1]
  until cursor == '0' or is_full
  return cursor ~= '0' and cursor
end

local READERS = {}

function READERS.fields(job)
  local turn = records.turn(job.id)
  return turn and scan(turn.key, job.from, function(name, value)
    return name == 'progress' and transcript.with_shared(turn, value, turn.state.text_from) or value
  end)
end

function READERS.events(job)
  local turn, cursor = records.turn(job.id), job.from
  repeat
    local entries = turn and call('XRANGE', key.events .. job.id, '(' .. cursor, '+', 'COUNT', EVENTS_PER_READ) or {}
    for _, entry in ipairs(entries) do
      cursor = entry[1]
      if add(unpack(events.whole(turn, entry))) then return cursor end
    end
  until #entries < EVENTS_PER_READ
end

function READERS.entries(job)
  local missing = archive.missing_entries(job.id)
  for position = job.from, job.stop - 1 do
    local entry = position >= missing and call('LINDEX', key.transcript .. job.id, position - missing)
    if not entry then return false end
    if add(entry) and position + 1 < job.stop then return tostring(position + 1) end
  end
end

function READERS.stored(job)
  return scan(key.stored .. job.id, job.from, function(_, value) return value end)
end

function READERS.media(job)
  local record = call('HGET', key.media .. job.id, job.from)
  if record then add(job.from, record) end
end

local parts = {}
for _, job in ipairs(args.jobs) do
  values, size = {}, 0
  local following = READERS[job.kind](job)
  parts[#parts + 1] = {values, following or false}
  budget.charge(1 + #values / 16, size)
  if budget.is_spent() then break end
end
return parts

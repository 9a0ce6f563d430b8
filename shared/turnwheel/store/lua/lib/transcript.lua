-- Adding to a transcript, and to the media that it names.
local archive = require('archive')
local lifetimes = require('lifetimes')

local SHORTEST_SHARED = 100
-- What an entry shares with other records begins within this many bytes of its start.
local LONGEST_OPENING = 512
local transcript = {}

local function find_near_start(json, value)
  return (json:sub(1, LONGEST_OPENING + #value):find(value, 1, true))
end

local function outlasts(turn)
  return not turn.state.session or lifetimes.policy().session >= lifetimes.policy().turn
end

-- Gives the entry's position. `value` is JSON that it holds, and that the script's next records need not store again.
function transcript.append(turn, entry, value)
  local position = call('RPUSH', key.transcript .. turn.state.scope, entry) - 1
  local at = value and #value >= SHORTEST_SHARED and find_near_start(entry, value)
  if at and outlasts(turn) then
    turn.shared = {value = value, place = position .. ' ' .. at .. ' ' .. at + #value - 1}
  end
  return position
end

-- Gives `json` with null in place of the value that was just appended, and where to find that; or `json` alone.
function transcript.without_shared(turn, json)
  local shared = turn.shared
  local at = shared and find_near_start(json, shared.value)
  if not at then return json end
  return json:sub(1, at - 1) .. 'null' .. json:sub(at + #shared.value), at .. ' ' .. shared.place
end

local function shared_value(turn, from)
  local at, position, first, last = from:match('(%d+) (%d+) (%d+) (%d+)')
  local entry, field = call('LINDEX', key.transcript .. turn.state.scope, position), 'shared-' .. position
  -- With neither, the turn is being erased, or is past its retention.
  return entry and entry:sub(first, last) or call('HGET', turn.key, field) or '""', at, field
end

-- The reverse.
function transcript.with_shared(turn, json, from)
  if not from then return json end
  local value, at = shared_value(turn, from)
  return json:sub(1, at - 1) .. value .. json:sub(at + #'null')
end

-- For a turn that will outlive its transcript after all. Gives the bytes that were copied.
function transcript.keep_copy(turn, from)
  local value, _, field = shared_value(turn, from)
  call('HSETNX', turn.key, field, value)
  return #value
end

-- A turn's input waits in its own record until the turns before it have said all they will.
function transcript.append_input(turn)
  local state = turn.state
  -- It may be ending without a step, while the entries before its own are in the archive.
  local missing = state.awaits_history and archive.missing_entries(state.scope) or 0
  state.turn_from, state.awaits_history = missing + transcript.append(turn, call('HGET', turn.key, 'input')), nil
  call('HDEL', turn.key, 'input')
end

function transcript.store_media(turn, media)
  for digest, position in pairs(media or {}) do
    call('HSETNX', key.media .. turn.state.scope, digest, payload(position))
  end
end

return transcript

-- Reading indexes in order, a bounded window at a time. `args` holds the filter. Places are in microseconds.
local records = require('records')

local WINDOW = 200
local listings = {}
listings.UNFINISHED = {queued = true, running = true, waiting = true}

-- By bytes, as Redis orders equal scores. Lua's own comparison follows the locale.
local function is_greater(first, second)
  for position = 1, math.max(#first, #second) do
    local a, b = first:byte(position) or 0, second:byte(position) or 0
    if a ~= b then return a > b end
  end
  return false
end

local function is_newer(first, second)
  if first.place ~= second.place then return first.place > second.place end
  return is_greater(first.id, second.id)
end

-- `scale` is how many microseconds one of the set's scores stands for.
local function score(place, scale)
  return string.format('%.17g', place / scale)
end

local function bounds(range, scale)
  local least = range.since and score(range.since, scale) or '-inf'
  return least, range.before and '(' .. score(range.before, scale) or '+inf'
end

function listings.count(sets, range)
  local count = 0
  for _, name in ipairs(sets) do count = count + call('ZCOUNT', name, bounds(range, 1000)) end
  return count
end

-- The rank, from the top, of the first member that follows the cursor.
local function rank_after(name, cursor, scale)
  local at = score(cursor.place, scale)
  local low = call('ZCOUNT', name, '(' .. at, '+inf')
  local high = low + call('ZCOUNT', name, at, at)
  while low < high do
    local middle = math.floor((low + high) / 2)
    local id = call('ZRANGE', name, middle, middle, 'REV')[1]
    if is_greater(cursor.id, id) then high = middle else low = middle + 1 end
  end
  return low
end

local function window_of(name, range, scale)
  if args.oldest_first then return call('ZRANGE', name, 0, WINDOW, 'WITHSCORES') end
  local first = math.max(range.before and call('ZCOUNT', name, score(range.before, scale), '+inf') or 0,
    args.after and rank_after(name, args.after, scale) or 0)
  local last = math.min(call('ZCOUNT', name, (bounds(range, scale)), '+inf') - 1, first + WINDOW)
  return first <= last and call('ZRANGE', name, first, last, 'REV', 'WITHSCORES') or {}
end

function listings.cursor(entry)
  return string.format('%.0f-%s', entry.place, entry.id)
end

-- Gives `take` the members of some sets, newest first, until it gives true or a window's worth has been seen.
-- Gives the cursor to go on from, or false if nothing is left.
function listings.walk(sets, range, scale, take)
  local entries = {}
  for _, name in ipairs(sets) do
    local found = window_of(name, range, scale)
    for position = 1, #found, 2 do
      entries[#entries + 1] = {id = found[position], place = math.floor(found[position + 1] * scale + 0.5)}
    end
  end
  table.sort(entries, args.oldest_first and function(first, second) return is_newer(second, first) end or is_newer)
  for position, entry in ipairs(entries) do
    if take(entry.id, entry) or position == WINDOW then
      return position < #entries and listings.cursor(entry)
    end
  end
  return false
end

-- The scope that the filter's session has now, or false.
function listings.scope()
  return call('GET', key.session .. records.tenants_name(args.tenant, args.session))
end

-- What the archive needs to list its share in the same order, as JSON. Nil if it has none.
-- `order` is 'place' by submission, 'ended_place' by ending, or 'session_place' as in a session's line.
function listings.archive_plan(order)
  local scope, has_ended = args.session and listings.scope(), false
  for status in pairs(args.statuses) do has_ended = has_ended or not listings.UNFINISHED[status] end
  if not has_ended or scope == false or not has_archive then return nil end
  return encode({order = order, session_scope = scope, now = now})
end

-- The turn, if the caller may see it and it has the filter's agent and labels.
function listings.matching_turn(id)
  local turn = records.callers_turn(id)
  if not turn or (args.agent and args.agent ~= turn.state.agent) then return false end
  for name, value in pairs(args.labels or {}) do
    if (turn.state.labels or {})[name] ~= value then return false end
  end
  return turn
end

return listings

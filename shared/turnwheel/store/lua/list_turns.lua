-- Replies with the reports of up to `args.most` turns that match a filter, the cursor to go on from, and the time.
-- With `args.is_merged`, each one's own cursor follows. It also does if the archive has a share, with a plan for that.
local budget = require('budget')
local indexes = require('indexes')
local listings = require('listings')
local reports = require('reports')

local MOST_BYTES = 1024 * 1024

local function sets_of(facet)
  local sets = {}
  for status in pairs(args.statuses) do sets[#sets + 1] = indexes.turns(status, facet) end
  return sets
end

-- An age counts from a turn's end, and only one set is in that order.
local function sets_by_age()
  local sets, has_ended = {}, false
  for status in pairs(args.statuses) do
    if listings.UNFINISHED[status] then sets[#sets + 1] = indexes.turns(status) else has_ended = true end
  end
  sets[#sets + 1] = has_ended and key.turns .. 'ended' or nil
  return sets, {
    since = args.newer_than and (now - args.newer_than) * 1000,
    before = args.older_than and (now - args.older_than + 1) * 1000,
  }, 'ended_place'
end

-- Each facet's sets hold all that matches, in the same order, so the smallest will do.
local function choose_sets(range)
  if args.session then
    local scope = listings.scope()
    return {scope and key.members .. scope or nil}, range, 'session_place'
  end
  local smallest, least
  for _, facet in ipairs(indexes.facets_within(args.tenant, args, {})) do
    local count = listings.count(sets_of(facet), range)
    if not least or count < least then smallest, least = facet, count end
  end
  local is_by_age = (args.older_than or args.newer_than) and not (smallest or range.since or range.before)
  if is_by_age then return sets_by_age() end
  return sets_of(smallest), range, 'place'
end

local function matches(state)
  local age = now - (state.ended or state.created)
  return args.statuses[state.status]
    and (not args.model or args.model == state.model)
    and (not args.reason or args.reason == state.stop_reason or args.reason == (state.error or {}).code)
    and age >= (args.older_than or age) and age <= (args.newer_than or age)
end

local sets, range, order = choose_sets({since = args.since, before = args.before})
local plan = listings.archive_plan(order)
local found, cursors, size = {}, {}, 0
local function take(id, entry)
  local turn = listings.matching_turn(id)
  if turn and matches(turn.state) then
    found[#found + 1] = reports.of(turn, args.is_brief)
    cursors[#found] = (args.is_merged or plan) and listings.cursor(entry) or nil
    size = size + #found[#found]
  end
  return #found == args.most or size >= MOST_BYTES or budget.is_spent()
end

return {found, listings.walk(sets, range, args.session and 1 or 1000, take), now, cursors, plan}

-- Replies with the ids of up to `args.most` calls that match a filter, the cursor to go on from, and the time.
-- With `args.is_merged`, each one's own cursor follows. It also does if the archive has a share, with a plan for that.
local indexes = require('indexes')
local listings = require('listings')
local records = require('records')

local scope = args.session and listings.scope()
if args.session and not scope then return {{}, false, now, {}} end

-- A sub-agent's calls belong to its root's session.
local function is_in_session(turn)
  while turn and turn.state.parent do turn = records.turn(turn.state.parent) end
  return turn and turn.state.scope == scope
end

local plan = listings.archive_plan('place')
local found, cursors = {}, {}
local function take(id, entry)
  local turn = listings.matching_turn(id:match('^[^-]*'))
  if turn and (not scope or is_in_session(turn)) then
    found[#found + 1] = id
    cursors[#found] = (args.is_merged or plan) and listings.cursor(entry) or nil
  end
  return #found == args.most
end

local sets, facet = {}, args.tenant and indexes.tenants_facet(args.tenant)
for status in pairs(args.statuses) do sets[#sets + 1] = indexes.calls(status, facet) end
sets[#sets + 1] = args.statuses.unknown and indexes.calls('left', facet) or nil
return {found, listings.walk(sets, {since = args.since, before = args.before}, 1000, take), now, cursors, plan}

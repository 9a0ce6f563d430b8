-- Replies with the ids of a turn's own children that are still kept, oldest first.
local records = require('records')
local tree = require('tree')

local turn = records.callers_turn(args.turn)
if not turn then return false end
local kept = {}
for _, id in ipairs(tree.children_of(turn)) do
  if has_archive or call('EXISTS', key.turn .. id) == 1 then kept[#kept + 1] = id end
end
return kept

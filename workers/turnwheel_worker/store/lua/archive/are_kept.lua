-- Replies with 1 for each archived turn that callers may still see, and 0 for each that is waiting to be erased.
local archive = require('archive')
local lifetimes = require('lifetimes')

local found = {}
for position, turn in ipairs(args.turns) do
  found[position] = now < turn.ended + (lifetimes.of_turns() or math.huge) and not archive.is_erased(turn) and 1 or 0
end
return found

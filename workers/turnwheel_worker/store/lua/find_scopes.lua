-- Replies with 1 for each of the scopes that is still kept, and 0 for each of the others.
local found = {}
for position, scope in ipairs(args.scopes) do
  found[position] = math.min(call('EXISTS', key.transcript .. scope, key.archived .. scope), 1)
end
return found

-- Replies with how many turns are queued, running and waiting, how many calls wait, and `activity.read`'s results.
local activity = require('activity')
local indexes = require('indexes')

local facet, counts = args.tenant and indexes.tenants_facet(args.tenant), {}
for position, status in ipairs({'queued', 'running', 'waiting'}) do
  counts[position] = call('ZCARD', indexes.turns(status, facet))
end
counts[#counts + 1] = call('ZCARD', indexes.calls('waiting', facet))
return {counts, activity.read(args.tenant, args.every, args.periods)}

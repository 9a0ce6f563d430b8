-- The leases that archive/lease.lua gives. `args.stamp` is the caller's.
local leases = {}

-- If so, the subject has not changed since, and nobody else may take it out of Redis.
function leases.holds(subject)
  return tonumber(call('ZSCORE', key.archivable, subject)) == tonumber(args.stamp)
end

return leases

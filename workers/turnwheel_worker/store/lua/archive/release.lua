-- Gives leased subjects their places back, after a batch has failed.
local leases = require('leases')

for position = 1, #args.leased, 2 do
  local subject = payload(args.leased[position])
  if leases.holds(subject) then call('ZADD', key.archivable, payload(args.leased[position + 1]), subject) end
end

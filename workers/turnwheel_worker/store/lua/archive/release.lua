-- Gives leased subjects their places back, after a batch has failed. Or, if `args.puts_off`, a later one.
local leases = require('leases')

local DELAY = 300000

for position = 1, #args.leased, 2 do
  local subject = payload(args.leased[position])
  local score = args.puts_off and now + DELAY or payload(args.leased[position + 1])
  if leases.holds(subject) then
    call('ZADD', key.archivable, score, subject)
    if args.puts_off then call('ZADD', key.retried, 'NX', score, subject) end
  end
end

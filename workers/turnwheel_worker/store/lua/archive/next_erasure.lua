-- Replies with the unfinished erasure of `args.tenant` or `args.session`, or else with any, as
-- {name, tenant, session digest, time}. Or notes that the erasure `args.finished` is over, up to `args.time`.
local archive = require('archive')

-- It goes on hiding what was read from the archive just before, and outlasts any ticket to restore that.
local LINGERING_TIME = 120000

if args.finished then
  if call('GET', key.erased .. args.finished) ~= args.time then return false end
  call('PEXPIRE', key.erased .. args.finished, LINGERING_TIME)
  return call('ZREM', key.erasures, args.finished)
end

local is_named = args.tenant or args.session
local name = is_named and archive.erasure_name(args.tenant, archive.session_digest(args))
  or call('ZRANGE', key.erasures, 0, 0)[1]
if not name or not call('ZSCORE', key.erasures, name) then return false end
local length, rest = name:match('^(%d+):(.*)$')
return {name, rest:sub(1, length), rest:sub(length + 2), call('GET', key.erased .. name)}

-- Stores the part of an imported history that has this `number`: some entries, or one file.
-- Replies 'more', 'done', or why nothing is stored.
local staging = require('staging')

local obstacle = staging.obstacle(args.origin, args.size)
if obstacle then return obstacle end

local stored = tonumber(call('HGET', key.origin .. args.scope, 'parts') or 0)
if stored < args.number then return staging.give_up('expired') end
if stored == args.number then
  for _, entry in ipairs(args.entries or {}) do call('RPUSH', key.transcript .. args.scope, payload(entry)) end
  if args.digest then call('HSET', key.media .. args.scope, args.digest, payload(args.file)) end
  call('HSET', key.origin .. args.scope, 'parts', stored + 1)
end
return args.is_last and staging.publish(args.origin) or staging.pause()

-- Which volume has a scope's files, where not all workers see the same one.
local spend = require('spend')

local volumes = {}

function volumes.of(turn)
  local root = spend.root_of(turn).state
  return root.volume or root.session and call('HGET', key.origin .. root.scope, 'volume')
end

-- For a worker that takes a call. The digest of its offer ends with its volume's name.
function volumes.note(turn, digest)
  local root, volume = spend.root_of(turn).state, digest:match('%.(%x+)$')
  if not volume or volume == root.volume then return end
  root.volume = volume
  if root.session then call('HSET', key.origin .. root.scope, 'volume', volume) end
end

return volumes

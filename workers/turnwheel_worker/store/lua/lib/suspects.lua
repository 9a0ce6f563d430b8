-- Calls that may be what killed a worker. Workers run them in a child process, so that it happens only once.
local MEMORY = 3600000
local suspects = {}

local function name_of(turn, receipt)
  return turn.state.scope .. ' ' .. receipt.name
end

-- For a suspect call that ends unknown. The model may ask again, with the same input or one much like it.
function suspects.remember(turn, receipt)
  call('ZREMRANGEBYSCORE', key.suspects, '-inf', now - MEMORY)
  call('ZADD', key.suspects, now, name_of(turn, receipt))
  call('PEXPIRE', key.suspects, MEMORY)
end

function suspects.includes(turn, receipt)
  if receipt.suspect then return true end
  local since = call('ZSCORE', key.suspects, name_of(turn, receipt))
  return since and since + MEMORY > now or nil
end

return suspects

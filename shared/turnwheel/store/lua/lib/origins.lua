-- Where an imported or forked session came from, and which sessions must hear what becomes of its unknown calls.
--
-- A scope's hash has `from`, by which a repeat of its import or fork is known, and `unknown` once it has such a call.
-- `ancestors` lists the scopes whose history it shares and that may yet have news. The sessions that share its own are
-- `fork-1` and so on, up to `forks`. Each relative is {scope, when the histories parted}.
local records = require('records')

local origins = {}

function origins.ancestors(scope)
  return cjson.decode(call('HGET', key.origin .. scope, 'ancestors') or '[]')
end

function origins.note_unknown_call(scope, history)
  call('HSET', key.origin .. scope, 'unknown', 1)
  records.expire_with(key.origin .. scope, history)
end

local function may_have_news(scope)
  return call('HEXISTS', key.origin .. scope, 'unknown') == 1 or call('EXISTS', key.pending .. scope) == 1
end

function origins.note_fork(source, fork)
  local ancestors, kept = origins.ancestors(source), {}
  ancestors[#ancestors + 1] = {source, now}
  for _, ancestor in ipairs(ancestors) do
    local scope, parted = unpack(ancestor)
    if may_have_news(scope) then
      kept[#kept + 1] = ancestor
      local number = call('HINCRBY', key.origin .. scope, 'forks', 1)
      call('HSET', key.origin .. scope, 'fork-' .. number, encode({fork, parted}))
    end
  end
  if #kept > 0 then call('HSET', key.origin .. fork, 'ancestors', encode(kept)) end
end

function origins.count_forks(scope)
  return tonumber(call('HGET', key.origin .. scope, 'forks') or 0)
end

-- Gives the scope's fork with this number, if their histories parted at `time` or later.
function origins.fork_since(scope, number, time)
  local fork, parted = unpack(cjson.decode(call('HGET', key.origin .. scope, 'fork-' .. number) or '[]'))
  return fork and parted >= time and fork
end

return origins

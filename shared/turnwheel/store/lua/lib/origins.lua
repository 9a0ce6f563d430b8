-- Where an imported or forked session came from, and which sessions were forked from one.
--
-- A scope's hash has `from`, by which a repeat of its import or fork is known; `ancestors`, the scopes whose history
-- it shares; and `forks`, those that share its own. Both are lists of {scope, when the histories parted}.
local records = require('records')

-- Only so many are told what becomes of an unknown call. The guard against repeating it holds in them all.
local MOST_ANCESTORS, MOST_FORKS = 16, 64
local origins = {}

local function relatives(scope, kind)
  return cjson.decode(call('HGET', key.origin .. scope, kind) or '[]')
end

local function keep_latest(scope, kind, list, most)
  if #list > most then table.remove(list, 1) end
  call('HSET', key.origin .. scope, kind, encode(list))
end

function origins.note_fork(source, fork)
  local ancestors = relatives(source, 'ancestors')
  ancestors[#ancestors + 1] = {source, now}
  keep_latest(fork, 'ancestors', ancestors, MOST_ANCESTORS)
  for _, ancestor in ipairs(ancestors) do
    local scope, parted = unpack(ancestor)
    if call('EXISTS', key.transcript .. scope) == 1 then
      local forks = relatives(scope, 'forks')
      forks[#forks + 1] = {fork, parted}
      keep_latest(scope, 'forks', forks, MOST_FORKS)
      records.expire_with(key.origin .. scope, key.transcript .. scope)
    end
  end
end

function origins.forks_since(scope, time)
  local found = {}
  for _, fork in ipairs(relatives(scope, 'forks')) do
    if fork[2] >= time then found[#found + 1] = fork[1] end
  end
  return found
end

return origins

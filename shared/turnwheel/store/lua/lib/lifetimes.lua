-- How long things are kept. The archive's retention lengthens the life of records, in Redis too until they have been
-- archived. It does not lengthen that of names, or of what only a later turn would need.
local RECORDS = {key.turn, key.events, key.transcript, key.media, key.stored, key.resting}
local policy
local lifetimes = {}

-- The fleet's retentions, in milliseconds.
function lifetimes.policy()
  if policy and policy.turn then return policy end
  local found = call('HMGET', key.meta, 'turn_retention', 'session_retention', 'archive_retention')
  policy = {turn = tonumber(found[1]), session = tonumber(found[2]), archive = tonumber(found[3]) or 0}
  return policy
end

function lifetimes.of_records(retention)
  return math.max(retention, lifetimes.policy().archive)
end

-- Nil until the store has a policy.
function lifetimes.of_turns()
  local retention = lifetimes.policy().turn
  return retention and lifetimes.of_records(retention)
end

-- For a key of a turn or a scope that has this retention.
function lifetimes.of_key(name, retention)
  if lifetimes.policy().archive <= retention then return retention end
  for _, start in ipairs(RECORDS) do
    if name:sub(1, #start) == start then return policy.archive end
  end
  return retention
end

return lifetimes

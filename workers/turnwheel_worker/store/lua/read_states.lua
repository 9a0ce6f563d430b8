-- Replies with the state of each of some turns, or false for one that has expired or been deleted.
local records = require('records')

local states = {}
for position, id in ipairs(args.turns) do
  local stored = call('HGET', key.turn .. id, 'state')
  states[position] = stored and not records.is_deleted(cjson.decode(stored)) and stored
end
return states

-- Gives the names that running workers publish or, if none of them runs model steps, those that any did last.
local fleet = require('fleet')

local names, is_any_running = {}, false
for _, offer in ipairs(fleet.live_offers()) do
  is_any_running = is_any_running or call('SISMEMBER', offer, 'queue:' .. constant.STEPS_QUEUE) == 1
  for _, name in ipairs(call('HKEYS', offer .. ':says')) do names[#names + 1] = name end
end
return is_any_running and names or call('HKEYS', key.published)

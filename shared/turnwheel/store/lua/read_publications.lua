-- Gives the document for each name, or false. Where running workers differ, the one that started last is right.
local fleet = require('fleet')

local offers = fleet.live_offers()

local function find(name)
  local latest, running = call('HGET', key.published, name), false
  for _, offer in ipairs(offers) do
    local document = call('HGET', offer .. ':says', name)
    if document and document == latest then return latest end
    running = running or document
  end
  return running or latest
end

local documents = {}
for position, name in ipairs(args.names) do documents[position] = find(name) end
return documents

-- Getting work to a worker that can do it, in a fleet whose workers differ.
--
-- All work goes to the common queues first, so a fleet of like workers never takes a detour. A worker that lacks
-- something which a receipt needs passes it on to a queue that is named after those needs.
local fleet = require('fleet')
local queues = require('queues')
local volumes = require('volumes')

-- How long work that no live worker can do waits for one, before any worker may take it and say what is missing.
-- A turn that was admitted with no worker to check it against has not been promised one.
local PATIENCE = {step = 900000, call = 15000, unchecked = 5000}
local detours = {}

local function meets(offer, needs)
  for _, is_met in ipairs(call('SMISMEMBER', offer, unpack(needs))) do
    if is_met == 0 then return false end
  end
  return true
end

-- Whether workers with this offer serve the detour.
function detours.is_served_by(detour, digest)
  local needs = {'queue:' .. queues.main(detour)}
  for need in detour:match('@(.*)'):gmatch('[^,]+') do needs[#needs + 1] = need end
  return meets(key.offer .. digest, needs)
end

-- Lists of needs, the best first: a call would rather have the very version of its tool that it was made for.
local function needs_of(turn, receipt)
  if receipt.kind == 'step' then
    local state = turn.state
    local needs = {'provider:' .. receipt.name:match('^[^/]*'), unpack(state.needs or {})}
    if not state.has_code then return {needs} end
    -- Only the first step cannot do without the agent's code, so a turn outlives a deploy that removes it.
    local with_code = {'agent:' .. state.agent, unpack(needs)}
    return (state.step > 1 or state.resumes) and {with_code, needs} or {with_code}
  end
  if not receipt.version then return {} end
  local volume = receipt.uses_volume and volumes.of(turn)
  local on_volume = volume and 'volume:' .. volume or nil
  return {{'runs:' .. receipt.name .. ':' .. receipt.version, on_volume}, {'runs:' .. receipt.name, on_volume}}
end

local function is_on_offer(queue, needs)
  for _, offer in ipairs(fleet.live_offers()) do
    if meets(offer, {'queue:' .. queue, unpack(needs)}) then return true end
  end
end

local already_met = {}

local function admits(turn, receipt, digest)
  local offer, main, choices = key.offer .. digest, queues.main(receipt.queue), needs_of(turn, receipt)
  for _, needs in ipairs(choices) do
    local listed = table.concat(needs, ',')
    -- An offer that has expired says nothing against its worker.
    already_met[listed] = already_met[listed] or meets(offer, needs) or call('EXISTS', offer) == 0
    if already_met[listed] then return true end
    if is_on_offer(main, needs) then
      receipt.queue, receipt.stranded_at = main .. '@' .. listed, nil
      queues.send(turn, receipt)
      return false
    end
  end
  if #choices == 0 then return true end

  receipt.queue, receipt.stranded_at = main, receipt.stranded_at or now
  local waited = now - receipt.stranded_at
  if waited >= PATIENCE[turn.state.unchecked and not turn.state.started and 'unchecked' or receipt.kind] then
    return true
  end
  queues.send_at(receipt, now + math.min(500 + math.floor(waited / 8), 5000), 'worker')
  return false
end

-- Gives true if the worker with this offer should take the receipt. Otherwise, sends the receipt on or puts it off.
function detours.admits(turn, receipt, digest)
  return admits(turn, receipt, digest) and (not receipt.uses_volume or volumes.admits(turn, receipt, digest))
end

return detours

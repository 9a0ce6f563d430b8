-- Takes the `args.sizes` of turns that have been measured. Without them, picks the next turns to measure.
-- Replies with whether there are chores, and each turn as {its request's size, its own keys, how many turns
-- share its other keys, those keys}.
local memory = require('memory')
local turns = require('turns')

local TURNS_SAMPLED, SAMPLE_INTERVAL = 16, 400

-- One that was cancelled, or did not get to run, says nothing of what a turn needs.
local function describe(id)
  local stored = call('HGET', key.turn .. id, 'state')
  local state = stored and cjson.decode(stored)
  if not state or not state.spent or state.status == 'cancelled' then return nil end
  local own = turns.own_keys({id = id, key = key.turn .. id, state = state})
  local sharing = math.max(call('ZCARD', key.members .. state.scope), 1)
  return {state.request_bytes or 0, own, sharing, turns.scope_keys(state)}
end

local function sample()
  local found, since = {}, tonumber(call('HGET', key.meta, 'turns_sampled') or 0)
  if math.abs(now - since) < SAMPLE_INTERVAL then return found end
  local ids = call('ZRANGE', key.turns .. 'ended', '+inf', '(' .. since, 'BYSCORE', 'REV', 'LIMIT', 0, TURNS_SAMPLED)
  for _, id in ipairs(ids) do found[#found + 1] = describe(id) end
  if #ids > 0 then call('HSET', key.meta, 'turns_sampled', now) end
  return found
end

if args.sizes then return memory.learn(args.sizes) end
local _, limit = memory.measure()
if args.info then memory.record() end
return {call('EXISTS', key.chores), limit > 0 and sample() or {}}

-- Takes out of Redis what the archive has committed, unless it has changed since or is still needed here.
-- Replies with how many of `args.copied` it has dealt with.
local archive = require('archive')
local budget = require('budget')
local indexes = require('indexes')
local leases = require('leases')
local lifetimes = require('lifetimes')
local records = require('records')
local tree = require('tree')
local turns = require('turns')
local unknowns = require('unknowns')

-- For so long a client may repeat a submission whose reply it lost.
local REPEAT_TIME = 60000
local SHORTEST_POSTPONEMENT, LONGEST_POSTPONEMENT = 1000, 3600000
-- A name that outlived its stub by a moment would let a turn start without its history.
local STUB_MARGIN = 20
local MEMBERS_AT_ONCE = 200

local function is_needed(turn, webhooks)
  local state = turn.state
  for _, child in ipairs(tree.children_of(turn)) do
    budget.charge(0.1)
    if call('EXISTS', key.turn .. child) == 1 then return true end
  end
  if now >= state.ended + lifetimes.policy().turn then return false end
  for _, cursor in ipairs(webhooks) do
    local delivery = turn.id .. ' ' .. cursor
    budget.charge(0.2)
    if call('ZSCORE', key.outbox, delivery) or call('ZSCORE', key.undelivered, delivery) then return true end
  end
  -- A repeat of a request from format 1 is known by its options: see admit.lua.
  return state.request_id and not state.micros
end

-- Each gives, if its subject must stay, the time since which that has waited.
local function evict_turn(id, copied)
  local turn = records.turn(id)
  if not turn or records.is_deleted(turn.state) then return nil end
  local state = turn.state
  if is_needed(turn, copied.webhooks) then return state.ended end

  for name, fingerprint in pairs(turns.request_fingerprints(turn)) do
    if call('GET', name) == id then call('SET', name, archive.request_stub(turn, fingerprint), 'KEEPTTL') end
    budget.charge(0.5)
  end
  if state.fingerprint and not state.request_id and now < state.created + REPEAT_TIME then
    call('SET', key.request .. id, archive.request_stub(turn, state.fingerprint), 'PX', REPEAT_TIME)
  end
  unknowns.keep_settled(turn, state.ended + lifetimes.policy().turn)
  -- For resume.lua.
  if state.session and not state.turn_from then
    call('HSET', key.origin .. state.scope, 'skipped-' .. id, 1)
    records.expire_with(key.origin .. state.scope, key.members .. state.scope)
  end
  indexes.forget({id})
  call('UNLINK', turn.key, key.events .. id, key.draft .. id)
  call('HDEL', key.resting .. state.scope, id)
end

local function has_turns_here(resting)
  for _, field in ipairs(call('HRANDFIELD', resting, MEMBERS_AT_ONCE)) do
    if field:find('^turn_') then
      if call('EXISTS', key.turn .. field) == 1 then return true end
      call('HDEL', resting, field)
      budget.charge(0.2)
    end
  end
  return call('HLEN', resting) > 1 + call('HEXISTS', resting, 'restored')
end

local function evict_scope(scope)
  local stored = call('HGET', key.resting .. scope, 'about')
  local about = stored and cjson.decode(stored)
  if not about then return nil end
  if has_turns_here(key.resting .. scope) then return about.idle end

  -- The stub lasts as long as a session's name, and so do the keys that were to expire with the transcript.
  local expiry = call('PEXPIRETIME', key.idle .. scope)
  if expiry < 0 then expiry = about.idle + lifetimes.policy()[about.is_session and 'session' or 'turn'] end
  about.missing = archive.missing_entries(scope) + call('LLEN', key.transcript .. scope)
  about.version = string.format('%.0f', now)
  archive.write_scope_stub(scope, about)
  for _, start in ipairs({key.archived, key.unknown, key.updates, key.origin}) do
    call('PEXPIREAT', start .. scope, string.format('%.0f', expiry + STUB_MARGIN))
  end
  for _, start in ipairs({key.transcript, key.media, key.stored, key.resting, key.idle}) do
    call('UNLINK', start .. scope)
  end
end

for count, copied in ipairs(args.copied) do
  local kind, id = copied.subject:match('^(%S+) (%S+)$')
  if leases.holds(copied.subject) then
    local since = (kind == 'turn' and evict_turn or evict_scope)(id, copied)
    call('ZREM', key.retried, copied.subject)
    if since then
      local delay = math.min(math.max(math.floor((now - since) / 2), SHORTEST_POSTPONEMENT), LONGEST_POSTPONEMENT)
      archive.line_up(kind, id, now + delay)
    else
      call('ZREM', key.archivable, copied.subject)
    end
  end
  budget.charge(3)
  if budget.is_spent() then return count end
end
return #args.copied

-- Describes the first few of some leased subjects: a turn as {JSON about it, its report}, a scope as {JSON about it},
-- and one that is not to be copied as false.
local archive = require('archive')
local budget = require('budget')
local leases = require('leases')
local records = require('records')
local replicas = require('replicas')
local reports = require('reports')
local tree = require('tree')
local turns = require('turns')

local function describe_turn(id)
  local turn = records.turn(id)
  if not turn or records.is_deleted(turn.state) then return nil end
  local state, ancestors = turn.state, {}
  for each in tree.upwards(turn) do ancestors[#ancestors + 1] = each.state.parent end
  local requests, root = turns.request_fingerprints(turn), archive.root_state(state)
  local names = {}
  for name in pairs(requests) do names[#names + 1] = name end
  local about = encode({
    fields = call('HLEN', turn.key),
    events = call('XLEN', key.events .. id),
    ancestors = state.parent and table.concat(ancestors, ' '),
    request_keys = #names > 0 and encode(names) or nil,
    session = root.session,
    session_digest = archive.session_digest(root),
    session_scope = root.session and root.scope,
    session_place = state.session and call('ZSCORE', key.members .. state.scope, id) or nil,
  })
  local report = reports.of(turn)
  budget.charge(2, #report + #about)
  return {about, report}
end

local function describe_scope(scope)
  local stored, restored = unpack(call('HMGET', key.resting .. scope, 'about', 'restored'))
  local about = stored and cjson.decode(stored)
  if not about or records.is_being_deleted(about.tenant) then return nil end
  -- A sub-agent's outlasts the deletion of its session until the chore comes to its turn.
  local first_turn = records.turn(scope)
  if first_turn and records.is_deleted(first_turn.state) then return nil end
  local stub = archive.scope_stub(scope)
  about.missing, about.restored = stub and stub.missing, tonumber(restored)
  about.length = (about.missing or 0) + call('LLEN', key.transcript .. scope)
  about.media, about.stored = call('HKEYS', key.media .. scope), call('HLEN', key.stored .. scope)
  budget.charge(2 + #about.media / 20)
  return {encode(about)}
end

local found = {}
for _, subject in ipairs(args.subjects) do
  local kind, id = subject:match('^(%S+) (%S+)$')
  local is_held = leases.holds(subject)
  local described = is_held and (kind == 'turn' and describe_turn or describe_scope)(id)
  if is_held and not described then call('ZREM', key.archivable, subject) end
  found[#found + 1] = described or false
  if budget.is_spent() then break end
end
-- A primary that has been replaced may hold an ending that never took effect. The caller's WAIT fails there.
replicas.cover_original()
return found

-- The guard against repeating a call whose outcome is unknown. A root turn's scope keeps it for the root's whole tree.
--
-- It is a hash from a call's fingerprint to {receipt id = era}. Its field `era` counts the root turns that have
-- completed, since each told its user what it knew. A turn is refused the calls of the era that it was submitted
-- in, and of later ones.
local budget = require('budget')
local origins = require('origins')
local records = require('records')
local spend = require('spend')

-- Whether each scope that this script has asked about has a guard at all. Few do.
local is_guarded = {}
local unknowns = {}

-- The call as the model meant it, and either as an approver changed it or as the model spelled it.
local function fingerprints(receipt)
  return {receipt.fingerprint, receipt.other_fingerprint}
end

local function calls_like(scope, fingerprint)
  local stored = call('HGET', key.unknown .. scope, fingerprint)
  return stored and cjson.decode(stored) or {}
end

function unknowns.era(scope)
  return tonumber(call('HGET', key.unknown .. scope, 'era'))
end

function unknowns.guard(scope, receipt)
  is_guarded[scope] = true
  for _, fingerprint in ipairs(fingerprints(receipt)) do
    local calls = calls_like(scope, fingerprint)
    calls[receipt.id] = unknowns.era(scope) or 0
    call('HSET', key.unknown .. scope, fingerprint, encode(calls))
  end
end

function unknowns.lift(scope, receipt)
  for _, fingerprint in ipairs(fingerprints(receipt)) do
    local calls = calls_like(scope, fingerprint)
    calls[receipt.id] = nil
    if next(calls) then
      call('HSET', key.unknown .. scope, fingerprint, encode(calls))
    else
      call('HDEL', key.unknown .. scope, fingerprint)
    end
  end
end

-- For a call that has just been closed as unknown.
function unknowns.note(turn, receipt)
  local root = spend.root_of(turn).state
  local history = key.transcript .. root.scope
  unknowns.guard(root.scope, receipt)
  records.expire_with(key.unknown .. root.scope, history)
  if root.session then origins.note_unknown_call(root.scope, history) end
end

-- For a root turn of a session that has just completed, and is still first in its line.
function unknowns.begin_era(scope)
  if call('EXISTS', key.unknown .. scope) == 0 then return end
  if call('LLEN', key.pending .. scope) > 1 or call('EXISTS', key.scheduled .. scope) == 1 then
    call('HINCRBY', key.unknown .. scope, 'era', 1)
  else
    call('UNLINK', key.unknown .. scope)
  end
end

-- A fork also guards the calls that were running when it was made. Their own receipts say how they went on.
local function is_settled(receipt_id)
  local turn_id, numbers = receipt_id:match('^([^-]*)(.*)$')
  local stored = call('HGET', key.turn .. turn_id, 'receipt' .. numbers)
  local receipt = stored and cjson.decode(stored)
  if not receipt then return call('SISMEMBER', key.settled .. turn_id, numbers) == 1 end
  if receipt.reconciled then return not receipt.reconciled.happened end
  return not receipt.phase and receipt.status ~= 'unknown'
end

function unknowns.guard_running(fork, turn, receipt)
  unknowns.guard(fork, receipt)
  local guarded, numbers = call('HGET', turn.key, 'guarded') or ' ', receipt.id:sub(#turn.id + 1) .. ' '
  if not guarded:find(' ' .. numbers, 1, true) then call('HSET', turn.key, 'guarded', guarded .. numbers) end
end

-- For a turn whose receipts are about to leave for the archive.
function unknowns.keep_settled(turn, kept_until)
  for numbers in (call('HGET', turn.key, 'guarded') or ''):gmatch('%S+') do
    if is_settled(turn.id .. numbers) then call('SADD', key.settled .. turn.id, numbers) end
    budget.charge(1)
  end
  call('PEXPIREAT', key.settled .. turn.id, string.format('%.0f', kept_until))
end

function unknowns.is_repeated_by(turn, receipt)
  if not receipt.fingerprint then return false end
  local root = spend.root_of(turn).state
  if is_guarded[root.scope] == nil then is_guarded[root.scope] = call('EXISTS', key.unknown .. root.scope) == 1 end
  if not is_guarded[root.scope] then return false end
  for _, fingerprint in ipairs(fingerprints(receipt)) do
    for receipt_id, era in pairs(calls_like(root.scope, fingerprint)) do
      if era >= (root.era or 0) and not is_settled(receipt_id) then return true end
    end
  end
  return false
end

return unknowns

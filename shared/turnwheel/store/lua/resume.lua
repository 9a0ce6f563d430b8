-- Stores a turn that goes on from one that stopped. It replies as admit.lua does.
local admission = require('admission')
local archive = require('archive')
local lifetimes = require('lifetimes')
local news = require('news')
local memory = require('memory')
local records = require('records')
local saving = require('saving')
local turns = require('turns')

local MOST_LATER_TURNS = 200

local stopped = records.callers_turn(args.resumes)
if not stopped then return {'not_found'} end
local before = stopped.state
if before.resumed_by then
  saving.save()
  return {'known', before.resumed_by, 0}
end
if args.only_if_known then return {'memory_full'} end
if not before.ended or before.status == 'completed' or before.parent then return {'not_resumable', before.status} end

-- An archive may keep its record for longer than its scope, which has the guard against repeating its calls.
local function has_outlived_its_scope()
  if not has_archive then return false end
  return now >= before.ended + lifetimes.policy().turn
    or not before.session and call('EXISTS', archive.history_key(before.scope), key.resting .. before.scope) == 0
end
if has_outlived_its_scope() then return {'not_resumable', 'older than the retention of turns'} end

-- A later turn that was cancelled before it entered the history does not count.
local function session_has_gone_on()
  if call('GET', turns.session_key(before.tenant, before.session)) ~= before.scope then return true end
  if call('EXISTS', key.pending .. before.scope) == 1 then return true end
  for _, id in ipairs(call('ZRANGE', key.members .. before.scope, 0, MOST_LATER_TURNS, 'REV')) do
    if id == stopped.id then return false end
    local later = call('HGET', key.turn .. id, 'state')
    if later and cjson.decode(later).turn_from then return true end
    -- An archived one is noted if it did not.
    if not later and has_archive and call('HEXISTS', key.origin .. before.scope, 'skipped-' .. id) == 0 then
      return true
    end
  end
  return true
end
if before.session and session_has_gone_on() then return {'session_moved_on'} end

local refusal, is_checked = admission.check_offers()
refusal = refusal or admission.check_tenant(before.tenant) or admission.check_room(before.scope, before.tenant)
if refusal then return refusal end
-- There is room now, and an older reading must not stop this turn as it did the last.
memory.forget_record()

local state = args.state
-- A turn that never started still has its input, and the new one takes that over.
local input, context, progress = unpack(call('HMGET', stopped.key, 'input', 'context', 'progress'))
state.scope, state.tenant, state.has_output = before.scope, before.tenant, before.has_output
state.resumes = (not input or before.resumes) and stopped.id or nil
state.has_code, state.volume, state.preview = before.has_code, before.volume, before.preview
state.input_of = not state.resumes and (before.input_of or stopped.id) or nil
state.unchecked = not is_checked or nil
state.waiters = args.inbox and {[args.inbox] = true}
before.resumed_by = args.turn
turns.create(args.turn, state, {
  options = payload(args.options), input = state.resumes and payload(args.input) or input,
  context = context or nil, progress = progress or nil,
})
saving.save()
return {'admitted', args.turn, news.is_heard(args.inbox)}

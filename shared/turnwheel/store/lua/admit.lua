-- Stores a new turn, or steers a running one.
-- Replies {'admitted' or 'known', turn id, whether the inbox will hear of its ending},
-- or {refusal, details...} having stored nothing.
local admission = require('admission')
local archive = require('archive')
local memory = require('memory')
local news = require('news')
local records = require('records')
local saving = require('saving')
local sessions = require('sessions')
local steering = require('steering')
local transcript = require('transcript')
local turns = require('turns')

local state = args.state
-- A steering message makes no turn, so without a request id the repeat of this script knows it by the id it brought.
local request_key = turns.request_key(state) or args.if_busy == 'steer' and key.request .. args.turn
local named = (request_key or has_archive) and call('GET', request_key or key.request .. args.turn)
local stub = named and archive.read_request_stub(named, state.tenant)
if stub and (stub.id == args.turn or not archive.is_erased(stub)) then
  if state.fingerprint:sub(1, #stub.fingerprint) ~= stub.fingerprint then return {'request_conflict', stub.id} end
  return {'known', stub.id, 0}
end
local known = not stub and records.turn(named or args.turn)
-- A repeat of the very script that made a turn, since deleted, must not make it again in its place.
if known and (known.id == args.turn or not records.is_deleted(known.state)) then
  local fingerprint = turns.steering_messages(known)[request_key] or known.state.fingerprint
  if fingerprint ~= state.fingerprint then
    -- Only a turn from format 1 lacks `micros`. Its options let the caller compare as that release did.
    return {'request_conflict', known.id, not known.state.micros and call('HGET', known.key, 'options') or nil}
  end
  saving.save()
  return {'known', known.id, 0}
end
if args.only_if_known then return {'memory_full'} end

local refusal, is_checked = admission.check_offers()
if refusal then return refusal end
state.scope = state.session and call('GET', turns.session_key(state.tenant, state.session)) or args.turn
if args.if_busy == 'reject' and call('EXISTS', key.pending .. state.scope) == 1 then return {'session_busy'} end
refusal = admission.check_tenant(state.tenant)
if refusal then return refusal end
if args.is_trial then return {'known', args.turn, 0} end

local running = args.if_busy == 'steer' and steering.target(state, payload(args.input))
if running then
  if not memory.has_room_for(args.size) then return {'memory_full'} end
  steering.steer(running, state, payload(args.input), request_key)
  saving.save()
  return {'admitted', running.id, 0}
end
refusal = admission.check_room(state.scope, state.tenant)
if refusal then return refusal end

if args.if_busy == 'supersede' then sessions.supersede(state.scope) end
state.unchecked = not is_checked or nil
state.waiters = args.inbox and {[args.inbox] = true}
local turn = turns.create(args.turn, state, {
  options = payload(args.options), input = payload(args.input),
  context = payload(args.context), progress = payload(args.progress),
})
transcript.store_media(turn, args.media)
saving.save()
return {'admitted', turn.id, news.is_heard(args.inbox)}

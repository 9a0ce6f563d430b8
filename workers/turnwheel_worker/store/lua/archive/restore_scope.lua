-- Puts an archived scope's history back. The first call replies with its stub's {version, missing entries}, or false
-- if it is here. Each later one brings a part, the entries from last to first. The last brings what the scope is
-- `about`, or the `error` that ends the waiting turn. Several workers may do all this at once.
local archive = require('archive')
local queues = require('queues')
local records = require('records')
local saving = require('saving')
local turns = require('turns')

-- For the fork that it may be wanted for.
local SHORTEST_STAY = 2000
local ATTEMPT_TIME = 60000

local scope = args.scope
local stub = archive.scope_stub(scope)

-- The step that was put off for this, unless it has been sent again or closed.
local function take_waiting_step()
  if not args.step then return nil end
  local turn, step = records.locate(args.step)
  if not step or step.phase ~= 'timer' or step.blocked_by ~= 'archive' then return nil end
  queues.withdraw(step)
  return turn, step
end

local function send_waiting_step()
  local turn, step = take_waiting_step()
  if turn then queues.send(turn, step) end
  saving.save()
  return false
end

-- While the scope has an unfinished turn, the stub does not expire.
local function expire_with_stub(...)
  for _, start in ipairs({...}) do
    if call('PTTL', start .. scope) == -1 then records.expire_with(start .. scope, key.archived .. scope) end
  end
end

local function keep_entries(entries)
  for position = math.min(stub.missing - args.first, #entries), 1, -1 do
    call('LPUSH', key.transcript .. scope, payload(entries[position]))
  end
  stub.missing = math.min(stub.missing, args.first)
  archive.write_scope_stub(scope, stub)
end

local function keep_fields(name, values)
  for at = 1, #values, 2 do call('HSETNX', name, payload(values[at]), payload(values[at + 1])) end
end

local function finish()
  args.about.idle = stub.idle
  call('HSETNX', key.resting .. scope, 'about', encode(args.about))
  call('HSET', key.resting .. scope, 'restored', args.length)
  if stub.is_session then call('SET', key.idle .. scope, string.format('%.0f', stub.idle), 'NX') end
  expire_with_stub(key.resting, key.idle)
  if call('PTTL', key.archived .. scope) >= 0 then archive.line_up('scope', scope, now + SHORTEST_STAY) end
  call('UNLINK', key.archived .. scope)
  return send_waiting_step()
end

if not stub then return send_waiting_step() end
if not args.version then return {stub.version, stub.missing} end
if args.version ~= stub.version then return false end
if args.error then
  local turn, step = take_waiting_step()
  if turn then turns.stop_before(turn, step, {status = 'failed', stop_reason = 'error', error = args.error}) end
  saving.save()
  return true
end

-- An attempt's calls are numbered, since a failover may lose earlier ones.
local count = key.restoring .. scope .. ':' .. args.attempt
if tonumber(call('GET', count) or 0) ~= args.number then return false end
if args.about then
  call('UNLINK', count)
  return stub.missing == 0 and finish()
end
call('SET', count, args.number + 1, 'PX', ATTEMPT_TIME)

if args.kind == 'entries' then
  if args.first + #args.values >= stub.missing then keep_entries(args.values) end
else
  keep_fields((args.kind == 'media' and key.media or key.stored) .. scope, args.values)
end
expire_with_stub(key.transcript, key.media, key.stored)
return true

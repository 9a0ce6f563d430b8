-- Puts an archived turn back. The first call replies with a ticket, or false if the turn is here. Each later one
-- brings a part, which is kept out of sight until the last call, which names its `listed` calls.
--
-- All who are restoring the turn share the ticket, and the first to finish ends it. So nobody puts back a copy that
-- was read before a later change.
local archive = require('archive')
local lifetimes = require('lifetimes')
local records = require('records')
local saving = require('saving')

local TICKET_TIME = 60000
-- For the change that it is wanted for.
local SHORTEST_STAY = 15000

local ticket = key.restoring .. args.turn
if call('EXISTS', key.turn .. args.turn) == 1 then return false end
if not args.ticket then
  call('SET', ticket, args.attempt, 'NX', 'PX', TICKET_TIME)
  return call('GET', ticket)
end
if call('GET', ticket) ~= args.ticket then return false end

local count = ticket .. ':' .. args.attempt
local fields, events = count .. ':fields', count .. ':events'
if tonumber(call('GET', count) or 0) ~= args.number then return false end

local function keep_part()
  local values = args.values
  for at = 1, #values, args.kind == 'fields' and 2 or 4 do
    if args.kind == 'fields' then
      call('HSET', fields, payload(values[at]), payload(values[at + 1]))
    else
      local cuts = payload(values[at + 3])
      call('XADD', events, payload(values[at]), 'type', payload(values[at + 1]), 'data', payload(values[at + 2]),
        unpack(cuts ~= '' and {'cuts', cuts} or {}))
    end
  end
  call('INCR', count)
  for _, name in ipairs({fields, events, count}) do records.expire_with(name, ticket) end
end

local function publish()
  local state = cjson.decode(call('HGET', fields, 'state'))
  local is_orphan = state.parent and call('EXISTS', key.turn .. state.parent) == 0
  local archived = {tenant = state.tenant, session_digest = args.session_digest, ended = state.ended}
  if is_orphan or archive.is_erased(archived) then return call('UNLINK', fields, events, count) end
  state.text_from, state.listed = nil, nil
  local turn = records.add_turn(args.turn, state)
  call('RENAME', fields, turn.key)
  call('RENAME', events, key.events .. turn.id)
  call('UNLINK', ticket, count)
  for _, id in ipairs(args.listed) do select(2, records.locate(id)).listed = nil end
  call('ZADD', key.turns .. 'ended', state.ended, turn.id)
  saving.save()
  archive.line_up('turn', turn.id, now + SHORTEST_STAY)
  for _, name in ipairs({turn.key, key.events .. turn.id}) do
    call('PEXPIREAT', name, string.format('%.0f', state.ended + lifetimes.of_turns()))
  end
end

if args.listed then publish() else keep_part() end
return true

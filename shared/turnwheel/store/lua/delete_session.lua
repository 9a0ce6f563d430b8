-- Cancels a session's unfinished turns, then removes it with all its turns.
-- The scope is named, so that a repeat cannot remove a new session of the same name.
local records = require('records')
local saving = require('saving')
local turns = require('turns')

local scope = args.scope
if call('GET', turns.session_key(args.tenant, args.session)) ~= scope then
  return call('PUBLISH', key.inbox, '') -- A write, so that the WAIT behind a repeat covers the original.
end

local function drop_webhooks(turn)
  for _, field in ipairs(call('HKEYS', turn.key)) do
    local cursor = field:match('^webhook%-(.*)')
    if cursor then
      call('ZREM', key.outbox, turn.id .. ' ' .. cursor)
      call('ZREM', key.undelivered, turn.id .. ' ' .. cursor)
    end
  end
end

turns.cancel_pending(scope, 'cancelled')
saving.save()
for _, id in ipairs(call('ZRANGE', key.members .. scope, 0, -1)) do
  local turn = records.turn(id)
  if turn then
    drop_webhooks(turn)
    call('UNLINK', unpack(turns.own_keys(turn)))
    call('ZREM', key.turns .. 'ended', id)
  end
end
call('UNLINK', unpack(turns.scope_keys(args)))
return 1

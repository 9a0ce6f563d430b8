-- Moves or removes old keys, each named without its prefix. It stops when it has done a script's worth of work,
-- and replies with how many it has finished, and whether it moved any.
local format1 = require('format1')
local records = require('records')
local saving = require('saving')

local DAY = 86400000
local NEW_KINDS = {
  lineup = 'pending', members = 'members', trimmed = 'trimmed', media = 'media', stored = 'stored', toolset = 'toolset',
}
local REBUILT = {claims = true, offer = true, unclaimed = true, pace = true, celery = true}

-- Gives whether all of it has moved.
local function move_transcript(from, to)
  if call('TYPE', from).ok ~= 'list' then return true end
  local expires_at = call('PEXPIRETIME', from)
  repeat
    local entry = call('LPOP', from)
    if not entry then break end
    call('RPUSH', to, format1.entry(entry))
    format1.charge(#entry)
  until format1.has_done_enough()
  if expires_at > 0 then call('PEXPIREAT', to, string.format('%.0f', expires_at)) end
  -- An old worker deletes a session's files once this key is gone. New workers need a moment to move them.
  return call('SET', from, '', 'NX', 'PX', DAY)
end

local function move(name)
  local from, kind, id = args.old .. name, name:match('^(%a+):(.*)$')
  if kind == 'transcript' then
    return move_transcript(from, key.transcript .. id)
  elseif kind == 'turn' then
    format1.move_turn(id)
  elseif kind == 'session' or kind == 'request' then
    format1.move(from, key.partition .. kind .. ':' .. records.tenants_name(nil, id))
  elseif NEW_KINDS[kind] then
    format1.move(from, key.partition .. NEW_KINDS[kind] .. ':' .. id)
  elseif REBUILT[kind] then
    call('UNLINK', from)
  end
  return true
end

if call('HEXISTS', key.format, 'upgrading') == 0 then return {#args.names, 0} end
local finished = 0
while finished < #args.names and not format1.has_done_enough() and move(payload(args.names[finished + 1])) do
  finished = finished + 1
end
saving.save()
return {finished, format1.work > 0 and 1 or 0}

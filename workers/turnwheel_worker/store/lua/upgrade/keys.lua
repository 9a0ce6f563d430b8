-- Moves or removes old keys, each named without its prefix. It stops when it has done a script's worth of work,
-- and replies with how many it has finished.
local format1 = require('format1')
local records = require('records')

local MOST_BYTES = 2 * 1024 * 1024
local COST_OF_A_KEY = 4096
local NEW_KINDS = {lineup = 'pending', members = 'members', trimmed = 'trimmed', media = 'media', stored = 'stored',
  toolset = 'toolset'}
local REBUILT = {claims = true, offer = true, unclaimed = true, pace = true, celery = true}
local work = 0

-- Gives whether all of it has moved.
local function move_transcript(from, to)
  local expires_at = call('PEXPIRETIME', from)
  while work < MOST_BYTES do
    local entry = call('LPOP', from)
    if not entry then break end
    call('RPUSH', to, format1.entry(entry))
    work = work + #entry + 512
  end
  if expires_at > 0 then call('PEXPIREAT', to, string.format('%.0f', expires_at)) end
  return call('EXISTS', from) == 0
end

local function move(name)
  local from, kind, id = args.old .. name, name:match('^(%a+):(.*)$')
  work = work + COST_OF_A_KEY
  if kind == 'transcript' then
    return move_transcript(from, key.transcript .. id)
  elseif kind == 'turn' then
    local turn = format1.move_turn(id)
    if turn then
      records.write(turn)
      work = work + COST_OF_A_KEY + call('HSTRLEN', turn.key, 'progress') + call('HSTRLEN', turn.key, 'input')
    end
  elseif kind == 'session' or kind == 'request' then
    format1.move(from, key.partition .. kind .. ':' .. records.tenants_name(nil, id))
  elseif NEW_KINDS[kind] then
    format1.move(from, key.partition .. NEW_KINDS[kind] .. ':' .. id)
  elseif REBUILT[kind] then
    call('UNLINK', from)
  end
  return true
end

if call('HEXISTS', key.format, 'upgrading') == 0 then return #args.names end
for position, name in ipairs(args.names) do
  if work >= MOST_BYTES or not move(payload(name)) then return position - 1 end
end
return #args.names

-- Copies the next part of the history of the session `args.source`, whose scope is `args.source_scope`.
-- Entries keep their positions, which omissions name. Replies 'more', 'done', or why nothing is stored;
-- or 'abandoning' while a cancelled tree has calls left to close, some of which may become unknown;
-- or 'archived' until the source's history has been restored.
local archive = require('archive')
local budget = require('budget')
local chores = require('chores')
local entries = require('entries')
local origins = require('origins')
local records = require('records')
local staging = require('staging')
local turns = require('turns')
local unknowns = require('unknowns')
local updates = require('updates')

local source, scope = args.source_scope, args.scope
local history = key.transcript .. source
local running = call('LINDEX', key.pending .. source, 0)
running = running and records.turn(running)

-- `stop` leaves out a running turn, whose calls may lack their results.
local function begin()
  local stop = running and running.state.turn_from or call('LLEN', history)
  local named = args.before and records.turn(args.before)
  if named and named.state.scope == source then stop = math.min(stop, named.state.turn_from or stop) end
  local place = args.before and call('ZSCORE', key.members .. source, args.before)
  return {
    origin = source .. ' ' .. (args.before or stop), next = 0, stop = stop, files = {},
    place = tonumber(place), lacks_turn = args.before and not place,
  }
end

if chores.note('abandon', source) then return 'abandoning' end
if archive.scope_stub(source) then return 'archived' end

local stored = call('HGET', key.origin .. scope, 'copying')
local copying = stored and cjson.decode(stored) or begin()
local obstacle = staging.obstacle(copying.origin, 0)
if obstacle then return obstacle end
if call('GET', turns.session_key(args.tenant, args.source)) ~= source then return staging.give_up('no_source') end

-- A turn's record may have expired, or be another session's, and a turn that never started has no entry.
local function begins_what_is_left_out(entry)
  local id = entries.turn_begun_by(entry)
  if not id or not args.before then return false end
  return id == args.before or copying.place and tonumber(call('ZSCORE', key.members .. source, id) or 0) > copying.place
end

local function note_files(entry)
  if call('EXISTS', key.media .. source) == 0 then return end
  local _, last = entry:find('"digest":"', 1, true)
  while last and entries.kind(entry) ~= 'response' do
    local digest = entry:sub(last + 1, last + 64)
    if call('HEXISTS', key.media .. source, digest) == 1 then copying.files[#copying.files + 1] = digest end
    _, last = entry:find('"digest":"', last, true)
  end
end

local function copy_file(digest)
  local file = call('HEXISTS', key.media .. scope, digest) == 0 and call('HGET', key.media .. source, digest)
  if file then call('HSET', key.media .. scope, digest, file) end
  budget.charge(0.5, file and #file or 0)
end

-- Past the stop, only what became known of unknown calls is still worth having.
local function copy_entry(entry)
  if copying.next < copying.stop and begins_what_is_left_out(entry) then
    copying.stop, copying.lacks_turn = copying.next, nil
  end
  if copying.next < copying.stop or entries.kind(entry) == 'update' then
    call('RPUSH', key.transcript .. scope, entry)
    note_files(entry)
  end
  copying.next = copying.next + 1
  budget.charge(1, #entry)
end

-- The source's running calls may yet become unknown, as when its turn is cancelled in favour of the fork.
local function guard_running(turn, parent)
  for index = parent.stage or 1, (parent.next or 1) - 1 do
    local receipt = records.child_of(turn, parent, index)
    if receipt.phase then
      if receipt.phase == 'sent' or receipt.started then unknowns.guard_running(scope, turn, receipt) end
      local child = receipt.child and records.turn(receipt.child)
      local step = child and records.latest_step(child)
      if step then guard_running(child, step) else guard_running(turn, receipt) end
    end
  end
end

local function finish()
  if copying.lacks_turn then return staging.give_up('no_turn') end
  call('COPY', key.unknown .. source, key.unknown .. scope)
  call('COPY', key.updates .. source, key.updates .. scope)
  -- It says where reading may begin, which is true only with the omissions that follow.
  if copying.stop == copying.next then call('COPY', key.trimmed .. source, key.trimmed .. scope) end
  local step = running and records.latest_step(running)
  if step then guard_running(running, step) end
  call('HDEL', key.origin .. scope, 'copying')
  origins.note_fork(source, scope)
  return staging.publish(copying.origin)
end

repeat
  local digest = table.remove(copying.files)
  local entry = not digest and call('LINDEX', history, copying.next)
  if digest then
    copy_file(digest)
  elseif entry then
    copy_entry(entry)
  elseif updates.catch_up(source) then
    return finish()
  end
until budget.is_spent()
call('HSET', key.origin .. scope, 'copying', encode(copying))
return staging.pause()

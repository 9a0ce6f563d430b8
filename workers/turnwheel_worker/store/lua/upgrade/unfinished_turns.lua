-- Moves some unfinished turns, oldest first, and gives each its messages and timers again. Replies with how many.
local fleet = require('fleet')
local format1 = require('format1')
local queues = require('queues')
local records = require('records')
local saving = require('saving')

local MOST_TURNS, MOST_RECEIPTS = 100, 1000
local old, receipts_seen = args.old, 0

local function rearm(turn, receipt)
  receipts_seen = receipts_seen + 1
  receipt.checkpoint, receipt.trail, receipt.reserved = receipt.trail, nil, nil
  if receipt.phase == 'sent' then
    queues.send(turn, receipt)
  elseif receipt.phase == 'timer' then
    queues.send_at(receipt, receipt.due)
  elseif receipt.phase == 'claimed' then
    fleet.set_timer(now, 'lost ' .. receipt.id .. ' ' .. receipt.token)
  elseif receipt.phase == 'waiting' then
    local timer = 'wait ' .. receipt.id
    fleet.set_timer(call('ZSCORE', old .. 'timers', timer) or now + turn.state.waiting_time, timer)
  end
  for index = 1, receipt.calls or 0 do rearm(turn, records.child_of(turn, receipt, index)) end
end

local function move(id)
  local turn = format1.move_turn(id)
  if not turn then return end
  local state, step = turn.state, records.latest_step(turn)
  call('ZREM', old .. 'turns:' .. state.status, id)
  call('ZADD', key.turns .. state.status, state.created, id)
  if state.deadline then fleet.set_timer(state.deadline, 'deadline ' .. id) end
  if step then rearm(turn, step) end
  -- An old client may still cancel a turn that has not moved. That must not release one that has.
  local first_in_line = call('LINDEX', old .. 'lineup:' .. state.scope, 0)
  if first_in_line then move(first_in_line) end
end

if call('HEXISTS', key.format, 'upgrading') == 0 then return 0 end
local count = 0
for _, status in ipairs({'running', 'waiting', 'queued'}) do
  while count < MOST_TURNS and receipts_seen < MOST_RECEIPTS do
    local id = call('ZPOPMIN', old .. 'turns:' .. status)[1]
    if not id then break end
    move(id)
    count = count + 1
  end
end
saving.save()
return count

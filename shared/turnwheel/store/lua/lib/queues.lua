-- Getting a receipt to a worker: now, ahead of others, or after a delay.
--
-- A queue is never reordered, so it is kept short. What does not fit is held in a backlog, from which a worker
-- takes the fairest when it has a slot free. A bell, which is a list of one item, wakes workers for that.
--
-- A queue named "<queue>@<needs>" is a detour, which only the workers that meet those needs serve.
local backlog = require('backlog')
local celery = require('celery')
local fleet = require('fleet')

-- Long enough for an ordinary burst. Batch work gets into a queue only when that is empty.
local LONGEST_QUEUE = 16
local is_outgoing = {}
local queues = {}
-- What `flush` will put at the back of its queue, unless it has been claimed or closed by then.
queues.outgoing = {}

-- The queue that a detour branches from. Any other queue is its own.
function queues.main(queue)
  return queue:match('^[^@]*')
end

function queues.oldest_message_time(queue)
  local message = call('LINDEX', key.celery .. queue, -1)
  return message and celery.sent_at(message)
end

-- New turns and started ones share the same slots. The backlog has the name of the queue that workers pop last,
-- so its bell is heard after both, whose messages came before it.
local function pool_of(queue)
  return queue == constant.STEPS_QUEUE and constant.NEW_TURNS_QUEUE or queue
end

function queues.has_backlog(queue)
  return backlog.exists(pool_of(queue))
end

function queues.ring_bell(queue)
  local bell = key.bell .. pool_of(queue)
  if queues.has_backlog(queue) and call('EXISTS', bell) == 0 then call('LPUSH', bell, 1) end
end

-- How many receipts wait for a worker of this queue.
function queues.depth(queue)
  return call('ZCARD', key.unclaimed .. queue) + call('ZCARD', key.held .. queue)
end

local function register(receipt)
  local queue = receipt.queue
  if queue:find('@', 1, true) then
    call('ZADD', key.detours, now, queue)
  elseif receipt.kind ~= 'step' and queue ~= constant.TOOLS_QUEUE then
    -- A turn may outlive the code that named its tool's queue, and recovery must still find that queue.
    call('ZADD', key.queues, 'NX', 0, queue)
  end
end

local function enqueue(turn, receipt, push)
  call('ZADD', key.unclaimed .. receipt.queue, receipt.sent, receipt.id)
  call(push, key.celery .. receipt.queue, celery.task_message(turn, receipt))
  register(receipt)
end

function queues.send(turn, receipt)
  receipt.phase, receipt.sent = 'sent', now
  if not is_outgoing[receipt] then
    is_outgoing[receipt] = true
    table.insert(queues.outgoing, {turn = turn, receipt = receipt})
  end
end

-- A queue is kept in order of `sent`. That is how recovery tells a lost message from one in a backlog,
-- so a message that jumps the queue takes the time of the one it overtakes.
function queues.send_first(turn, receipt)
  receipt.phase, receipt.sent = 'sent', queues.oldest_message_time(receipt.queue) or now
  enqueue(turn, receipt, 'RPUSH')
end

local function count_blocked(receipt, change)
  local subject = receipt.kind == 'step' and receipt.name:match('^[^/]*') or constant.TOOLS_QUEUE
  local field = receipt.blocked_by .. ' ' .. subject
  if call('HINCRBY', key.blocked, field, change) <= 0 then call('HDEL', key.blocked, field) end
end

-- `blocked_by` says what it waits for, unless the delay is the work's own, as a cell's sleep is.
function queues.send_at(receipt, due, blocked_by)
  receipt.phase, receipt.due, receipt.blocked_by = 'timer', due, blocked_by
  fleet.set_timer(due, 'send ' .. receipt.id)
  if blocked_by then count_blocked(receipt, 1) end
end

-- Until something takes it from this pool's backlog, and sends it.
function queues.hold(turn, receipt, pool, blocked_by)
  receipt.phase, receipt.blocked_by = 'timer', blocked_by
  backlog.add(pool, turn, receipt)
  count_blocked(receipt, 1)
end

-- Undoes any of the above. A message that is in its queue stays there, and its claim will be refused.
function queues.withdraw(receipt)
  local was_held = receipt.held
  if was_held then backlog.remove(receipt) end
  if receipt.phase == 'sent' then
    call('ZREM', (was_held and key.held or key.unclaimed) .. receipt.queue, receipt.id)
    if was_held and not queues.has_backlog(receipt.queue) then call('DEL', key.bell .. pool_of(receipt.queue)) end
  else
    fleet.clear_timer('send ' .. receipt.id)
    if receipt.blocked_by then count_blocked(receipt, -1) end
  end
  receipt.phase, receipt.sent, receipt.due, receipt.blocked_by, receipt.held_for = nil, nil, nil, nil, nil
end

function queues.flush()
  local lengths, is_holding = {}, {}
  for _, each in ipairs(queues.outgoing) do
    local turn, receipt, queue = each.turn, each.receipt, each.receipt.queue
    if receipt.phase == 'sent' then
      local length = lengths[queue] or queues.has_backlog(queue) and math.huge or call('LLEN', key.celery .. queue)
      if length >= LONGEST_QUEUE or (length > 0 and backlog.is_batch(turn)) then
        backlog.add(pool_of(queue), turn, receipt)
        call('ZADD', key.held .. queue, receipt.sent, receipt.id)
        if not is_holding[queue] then register(receipt) end
        lengths[queue], is_holding[queue] = math.huge, true
      else
        enqueue(turn, receipt, 'LPUSH')
        lengths[queue] = length + 1
      end
    end
  end
  for queue in pairs(is_holding) do queues.ring_bell(queue) end
end

local function next_from_backlog(queue)
  local turn, receipt = backlog.first(pool_of(queue))
  if not turn then return nil end
  local held_for = now - receipt.sent
  backlog.serve(receipt)
  queues.withdraw(receipt)
  receipt.phase, receipt.sent, receipt.held_for = 'sent', now, held_for
  return turn, receipt
end

-- Gives the message of the backlog's next receipt, as if it had been popped, or nil.
function queues.take(queue)
  local turn, receipt = next_from_backlog(queue)
  if not turn then return nil end
  call('ZADD', key.unclaimed .. receipt.queue, now, receipt.id)
  return celery.task_message(turn, receipt)
end

-- For workers that only pop.
function queues.top_up(queue)
  local length = call('LLEN', key.celery .. queue)
  if queue == constant.NEW_TURNS_QUEUE then length = length + call('LLEN', key.celery .. constant.STEPS_QUEUE) end
  for _ = length + 1, LONGEST_QUEUE do
    local turn, receipt = next_from_backlog(queue)
    if not turn then return end
    enqueue(turn, receipt, 'LPUSH')
  end
end

-- Every queue that has had work lately, detours included.
function queues.all()
  local names = call('ZRANGE', key.queues, 0, -1)
  for _, detour in ipairs(call('ZRANGE', key.detours, 0, -1)) do names[#names + 1] = detour end
  return names
end

return queues

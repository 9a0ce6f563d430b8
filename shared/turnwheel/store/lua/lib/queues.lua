-- Getting a receipt to a worker: now, ahead of others, or after a delay.
--
-- A queue named "<queue>@<needs>" is a detour, which only the workers that meet those needs serve.
local celery = require('celery')
local fleet = require('fleet')

-- What `flush` will put at the back of its queue, unless it has been claimed or closed by then.
local outgoing, is_outgoing = {}, {}
local queues = {outgoing = outgoing}

-- The queue that a detour branches from. Any other queue is its own.
function queues.main(queue)
  return queue:match('^[^@]*')
end

function queues.oldest_message_time(queue)
  local message = call('LINDEX', key.celery .. queue, -1)
  return message and celery.sent_at(message)
end

local function enqueue(turn, receipt, push)
  local queue = receipt.queue
  call('ZADD', key.unclaimed .. queue, receipt.sent, receipt.id)
  call(push, key.celery .. queue, celery.task_message(turn, receipt))
  if queue:find('@', 1, true) then
    call('ZADD', key.detours, now, queue)
  elseif receipt.kind ~= 'step' and queue ~= constant.TOOLS_QUEUE then
    -- A turn may outlive the code that named its tool's queue, and recovery must still find that queue.
    call('ZADD', key.queues, 'NX', 0, queue)
  end
end

function queues.send(turn, receipt)
  receipt.phase, receipt.sent = 'sent', now
  if not is_outgoing[receipt] then
    is_outgoing[receipt] = true
    outgoing[#outgoing + 1] = {turn = turn, receipt = receipt}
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

-- Undoes any of the above. A message that is in its queue stays there, and its claim will be refused.
function queues.withdraw(receipt)
  if receipt.phase == 'sent' then
    call('ZREM', key.unclaimed .. receipt.queue, receipt.id)
  else
    fleet.clear_timer('send ' .. receipt.id)
    if receipt.blocked_by then count_blocked(receipt, -1) end
  end
  receipt.phase, receipt.sent, receipt.due, receipt.blocked_by = nil, nil, nil, nil
end

function queues.flush()
  for _, each in ipairs(outgoing) do
    if each.receipt.phase == 'sent' then enqueue(each.turn, each.receipt, 'LPUSH') end
  end
end

-- Every queue that has had work lately, detours included.
function queues.all()
  local names = call('ZRANGE', key.queues, 0, -1)
  for _, detour in ipairs(call('ZRANGE', key.detours, 0, -1)) do names[#names + 1] = detour end
  return names
end

return queues

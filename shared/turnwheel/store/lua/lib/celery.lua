-- Celery's wire format: task messages (protocol 2), revokes and task events, as kombu frames them.
local news = require('news')
local records = require('records')

local celery = {}

local function frame(body, headers, tag, routing_key)
  return '{"body":' .. encode(body) .. ',"content-encoding":"utf-8","content-type":"application/json",'
    .. '"headers":{' .. headers .. '},"properties":{"correlation_id":"' .. tag .. '","delivery_tag":"'
    .. tag .. string.format(':%.0f', microseconds) .. '","delivery_mode":2,"priority":0,'
    .. '"delivery_info":{"exchange":"","routing_key":"' .. routing_key .. '"}}}'
end

-- The body of the chord that a call belongs to: the next model step, or the cell that made the call.
local function chord_body(turn, receipt)
  local task, id = constant.STEP_TASK, turn.id .. '-' .. (turn.state.step + 1)
  if receipt.nested then task, id = constant.CALL_TASK, records.parent_of(turn, receipt).id end
  return '{"task":"' .. task .. '","args":["' .. turn.id .. '"],"kwargs":{},"options":{"task_id":"' .. id
    .. '"},"subtask_type":null,"immutable":true}'
end

local function shown_name(receipt)
  return (receipt.kind == 'step' and 'model:' or 'tool:') .. receipt.name
end

function celery.task_message(turn, receipt)
  local task, chord, group = constant.STEP_TASK, 'null', ''
  if receipt.kind ~= 'step' then
    local parent_id, index = receipt.id:match('^(.*)%-(%d+)$')
    task, chord = constant.CALL_TASK, chord_body(turn, receipt)
    group = ',"parent_id":"' .. parent_id .. '","group":"' .. parent_id .. '-group-' .. receipt.group
      .. '","group_index":' .. (index - receipt.group)
  elseif turn.state.parent then
    -- The task that asked for the sub-agent. Its call is not one.
    group = ',"parent_id":"' .. turn.state.call:match('^(.*)%-') .. '"'
  end
  local headers = '"sent_at":' .. (receipt.sent or now) .. ',"lang":"py","task":"' .. task .. '","id":"' .. receipt.id
    .. '","shadow":' .. encode(shown_name(receipt))
    .. ',"root_id":"' .. (turn.state.root or turn.id) .. '-1"' .. group
    .. ',"retries":' .. (receipt.attempt or 0) .. ',"argsrepr":"(\'' .. turn.id .. '\',)","kwargsrepr":"{}"'
    .. ',"ignore_result":true'
  local body = '[["' .. turn.id .. '"],{},{"callbacks":null,"errbacks":null,"chain":null,"chord":' .. chord .. '}]'
  return frame(body, headers, receipt.id, receipt.queue)
end

function celery.errand_message(id, queue)
  local headers = '"lang":"py","task":"' .. constant.ERRAND_TASK .. '","id":"' .. id .. '","ignore_result":true'
  return frame('[[],{},{}]', headers, id, queue)
end

-- A message from one of kombu's own producers has no such header.
function celery.sent_at(message)
  return tonumber(message:match('"sent_at": ?(%d+)') or 0)
end

function celery.revoke(ids)
  if #ids == 0 then return end
  local command = encode({method = 'revoke', arguments = {task_id = ids, terminate = true, signal = 'SIGTERM'}})
  call('PUBLISH', key.control, frame(command, '', ids[1], ''))
end

local is_monitored = true

-- Announced here and not by the task, whose worker may die between its commit and its event.
function celery.announce_ending(turn, receipt)
  -- A cluster would send it to every node.
  if key.is_sharded and is_monitored then is_monitored = news.is_heard(constant.MONITORS_INBOX) > 0 end
  if not is_monitored then return end
  local event = {
    type = 'task-succeeded', uuid = receipt.id, hostname = receipt.worker:match('^(.*)#'), timestamp = now / 1000,
    name = shown_name(receipt), args = "('" .. turn.id .. "',)", runtime = (now - (receipt.started or now)) / 1000,
  }
  if receipt.status == 'completed' then
    event.result = "'completed'"
  else
    event.type, event.exception = 'task-failed', "Unsuccessful('" .. receipt.status .. "')"
  end
  is_monitored = call('PUBLISH', key.task_events, frame(encode(event), '', receipt.id, 'task.ended')) > 0
    or key.is_sharded
end

return celery

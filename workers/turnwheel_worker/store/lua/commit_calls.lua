-- Commits the outcomes of calls. The last of a group releases its chord's body.
-- Replies to each with whether its claim still held, and not at all to those that it had no time for.
local budget = require('budget')
local commits = require('commits')
local flow = require('flow')
local receipts = require('receipts')
local transcript = require('transcript')

local function commit(outcome)
  local turn, receipt = commits.fence(outcome)
  if not turn then return receipt end

  if outcome.waits_for then
    local await = outcome.waits_for == 'approval' and flow.await_approval or flow.await_job
    await(turn, receipt, outcome.patience)
    return 1
  end
  transcript.store_media(turn, outcome.media)
  for _, write in ipairs(outcome.stored or {}) do
    local stored = key.stored .. turn.state.scope
    if write.value then call('HSET', stored, write.key, payload(write.value)) else call('HDEL', stored, write.key) end
  end
  -- An earlier attempt at this round may have recorded calls, and been lost before it could send them.
  receipts.abort_calls(turn, receipt, prose.WORKER_LOST, {})
  receipts.close_call(turn, receipt, outcome.status,
    payload(outcome.result), payload(outcome.whole_result), payload(outcome.attachments))
  flow.join(turn, receipt)
  return 1
end

local replies = {}
for position, outcome in ipairs(args.outcomes) do
  replies[position] = commit(outcome)
  if budget.is_spent() then break end
end
return commits.conclude(replies)

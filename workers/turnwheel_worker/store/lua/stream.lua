-- Adds what a worker's running steps have gathered, all in one go. `args.inbox` is where the worker hears that
-- one of them has gained a reader.
-- Replies to each with {the bytes of its text that are stored, whether anyone reads it}, or false if it is over.
local attempts = require('attempts')
local events = require('events')
local news = require('news')
local outages = require('outages')
local records = require('records')

local function add(stream)
  local turn, step = records.locate(stream.receipt)
  if not records.holds(step, stream.token) then return false end
  local state = turn.state
  local draft, streamed = state.draft, state.streamed
  local stored = attempts.add_deltas(turn, step, stream.deltas)
  events.save_draft(turn)
  state.streamed.inbox = args.inbox
  -- What the attempt will be taken to have cost, should it be cut off. It also shows that the model is up.
  if stream.estimate then
    step.estimate = stream.estimate
    outages.note_progress(step, stored > 0 and outages.SPEAKING or outages.OPENED)
  end
  if stream.estimate or state.draft ~= draft or state.streamed ~= streamed then records.write(turn) end
  return {stored, state.readers and 1 or 0}
end

local replies = {}
for position, stream in ipairs(args.streams) do replies[position] = add(stream) end
news.publish()
return replies

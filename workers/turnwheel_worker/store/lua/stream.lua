-- Adds what a worker's running steps have gathered, all in one go.
local attempts = require('attempts')
local events = require('events')
local outages = require('outages')
local records = require('records')

for _, stream in ipairs(args.streams) do
  local turn, step = records.locate(stream.receipt)
  if records.holds(step, stream.token) then
    attempts.add_deltas(turn, stream.deltas, stream.token)
    events.push(turn)
    -- What the attempt will be taken to have cost, should it be cut off. The first shows that the model is up.
    if stream.estimate then
      step.estimate = stream.estimate
      outages.note_answer(step)
      records.write(turn)
    end
  end
end
return 1

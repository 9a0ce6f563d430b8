-- Commits a model response, or a failure that asking again would not mend, and starts what follows it.
local attempts = require('attempts')
local commits = require('commits')
local flow = require('flow')
local outages = require('outages')
local pace = require('pace')
local receipts = require('receipts')
local records = require('records')
local transcript = require('transcript')
local turns = require('turns')

local turn, step = commits.fence(args)
if not turn then return commits.conclude(step) end

-- A response that was written without a steering message in view settles nothing.
local is_steered, ending = turn.state.unread, args.ending
if is_steered and ending and ending.status == 'completed' then ending = nil end
if args.attempt.progress_without_output then
  if is_steered then args.attempt.progress = args.attempt.progress_without_output else turn.state.has_output = true end
end

attempts.record(turn, step, args.attempt)
if args.status == 'completed' then outages.note_answer(step) end
pace.settle(turn, step, (args.usage.input_tokens or 0) + (args.usage.output_tokens or 0))
step.usage = args.usage
receipts.close(turn, step, args.status)

turn.answer, turn.whole_answer = payload(args.answer), payload(args.whole_answer)
flow.add_calls(turn, step, args.calls)
if ending then turns.finish(turn, ending) else flow.advance(turn, step) end
-- Only reports read a completed turn's progress, and without a session its transcript expires with it.
if turn.state.status == 'completed' and not turn.state.session and turn.shared and args.attempt.progress then
  local progress, from = transcript.without_shared(turn, payload(args.attempt.progress))
  records.set_field(turn, 'progress', progress)
  turn.state.text_from = from
end
return commits.conclude(1)

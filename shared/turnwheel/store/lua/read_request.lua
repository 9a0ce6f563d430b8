-- Replies with what a turn's requests are made from: {its report, its options, its input unless the transcript has
-- it, the record of the step `args.receipt`}. That step may be a sub-agent's, and then so is the rest.
local records = require('records')
local reports = require('reports')
local tree = require('tree')

local turn = records.callers_turn(args.turn)
if not turn then return false end
local owner, step
if args.receipt then
  owner, step = records.locate(args.receipt)
  if not step or not tree.is_within(owner, turn) then return {} end
  turn = owner
end
local options, input = unpack(call('HMGET', turn.key, 'options', 'input'))
return {reports.of(turn), options, input, step and encode(step) or false}

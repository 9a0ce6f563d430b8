-- Commits a cell's round: it waits, without a worker, for the calls it made or for its timer.
local commits = require('commits')
local flow = require('flow')
local queues = require('queues')
local receipts = require('receipts')
local records = require('records')

local turn, cell = commits.fence(args)
if not turn then return commits.conclude(cell) end

receipts.leave_phase(turn, cell)
cell.checkpoint, cell.losses = args.checkpoint, nil
if args.snapshot then
  cell.snapshot_rounds = cell.round + 1
  records.set_field(turn, 'snapshot', payload(args.snapshot))
end
if #args.calls > 0 then
  cell.phase = 'joining'
  flow.add_calls(turn, cell, args.calls, args.skipped)
  flow.advance(turn, cell)
else
  cell.round = cell.round + 1
  if args.wake_at > now then queues.send_at(cell, args.wake_at) else queues.send(turn, cell) end
end
return commits.conclude(1)

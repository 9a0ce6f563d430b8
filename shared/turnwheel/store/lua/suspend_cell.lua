-- Commits a cell's round: it waits, without a worker, for the calls it made or for its timer.
local turn, cell = fence(args)
if not turn then return conclude(cell) end

leave_phase(turn, cell)
cell.checkpoint, cell.losses = args.checkpoint, nil
if args.snapshot then
  cell.snapshot_rounds = cell.round + 1
  set_field(turn, 'snapshot', payload(args.snapshot))
end
if #args.calls > 0 then
  cell.phase = 'joining'
  add_calls(turn, cell, args.calls)
  advance(turn, cell)
elseif args.wake_at > now then
  cell.round = cell.round + 1
  send_at(cell, args.wake_at)
else
  resume_cell(turn, cell)
end
return conclude(1)

-- Reads a turn's report, or its events after a cursor, and signs a client up to hear what comes next.
-- Replies {report or whether it has ended, whether the client's inbox is connected to this server, events}.
local events = require('events')
local records = require('records')
local reports = require('reports')

local turn = records.callers_turn(args.turn)
if not turn then return false end

local state, role = turn.state, args.after and 'readers' or 'waiters'
if args.inbox and not state.ended and not (state[role] and state[role][args.inbox]) then
  state[role] = state[role] or {}
  state[role][args.inbox] = true
  records.write(turn)
end
local heard = events.is_heard(args.inbox)
if not args.after then return {reports.of(turn), heard} end
local found = call('XRANGE', key.events .. turn.id, '(' .. args.after, '+', 'COUNT', args.count)
return {state.ended and 1 or 0, heard, found}

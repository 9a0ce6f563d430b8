-- Reads a turn's report, or its events after a cursor, and signs a client up to hear what comes next.
-- Replies {report or whether it has ended, whether the client's inbox is connected to this server}, and with
-- events also {..., the events, whether there may be more}.
local events = require('events')
local news = require('news')
local records = require('records')
local reports = require('reports')

local MOST_EVENTS, MOST_BYTES = 200, 256 * 1024

local turn = records.callers_turn(args.turn)
if not turn then return false end

local state, role = turn.state, args.after and 'readers' or 'waiters'
if args.inbox and not state.ended and not (state[role] and state[role][args.inbox]) then
  -- The worker has been holding deltas back, since nobody was reading.
  if args.after and not state.readers and state.streamed then news.wake(state.streamed.inbox, turn) end
  state[role] = state[role] or {}
  state[role][args.inbox] = true
  records.write(turn)
end
local heard = news.is_heard(args.inbox)
if not args.after then return {reports.of(turn), heard} end
local found, has_more = events.read(turn, args.after, MOST_EVENTS, MOST_BYTES)
return {state.ended and 1 or 0, heard, found, has_more and 1 or 0}

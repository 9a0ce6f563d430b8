-- Cancels a turn: closes every open receipt, then revokes their tasks. A turn that has ended stays as it is.
-- So does one that has been superseded, whose report may not say so yet.
local records = require('records')
local reports = require('reports')
local saving = require('saving')
local sessions = require('sessions')
local turns = require('turns')

local turn = records.callers_turn(args.turn)
if not turn then return false end
if not turn.state.ended and not sessions.is_superseded(turn) then turns.cancel(turn) end
saving.save()
return reports.of(turn)

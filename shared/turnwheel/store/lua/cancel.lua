-- Cancels a turn: closes every open receipt, then revokes their tasks. A turn that has ended stays as it is.
local records = require('records')
local reports = require('reports')
local saving = require('saving')
local turns = require('turns')

local turn = records.callers_turn(args.turn)
if not turn then return false end
if not turn.state.ended then turns.cancel(turn) end
saving.save()
return reports.of(turn)

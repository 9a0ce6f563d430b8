-- Records the first calls of a cell's round, when they are too many for the script that commits it. None is sent
-- until then. If the round is run again it makes the same calls, and they keep these receipts.
local children = require('children')
local flow = require('flow')
local records = require('records')
local saving = require('saving')

local turn, cell = records.locate(args.receipt)
if not records.holds(cell, args.token) then return 0 end
flow.add_calls(turn, cell, args.calls, args.skipped)
if turn.planned then children.keep_plans(turn) end
saving.save()
return 1

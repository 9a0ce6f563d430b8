-- Replies with what a turn was submitted with, other than its input.
local records = require('records')

local turn = records.callers_turn(args.turn)
return turn and call('HGET', turn.key, 'options')

-- Replies with what an approver's change to a call is checked against: {its tool.call event, its tool's schema}.
local events = require('events')
local records = require('records')
local tree = require('tree')

local named = records.callers_turn(args.turn)
if not named then return false end
local turn, receipt = records.locate(args.receipt)
if not turn then return {'absent'} end
if not receipt or not receipt.call_event or not tree.is_within(turn, named) then return {} end
return {events.data_at(turn, receipt.call_event), call('HGET', turn.key, 'schema-' .. receipt.name)}

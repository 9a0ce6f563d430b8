-- Keeps the result of a call that had already been closed as unknown, and has the model told.
local records = require('records')
local saving = require('saving')
local updates = require('updates')

local turn, receipt = records.locate(args.receipt)
if not receipt or receipt.status ~= 'unknown' or receipt.token ~= args.token then return 0 end
-- That this attempt never reached the tool says nothing of an earlier one.
if args.unentered and receipt.attempt > 1 then return 0 end
if receipt.late then return 1 end
updates.keep_late_result(turn, receipt, payload(args.outcome))
saving.save()
return 1

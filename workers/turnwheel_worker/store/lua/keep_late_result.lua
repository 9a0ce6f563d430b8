-- Keeps, for operators, the result of a call that had already been closed as unknown. History stays as it is.
local records = require('records')
local saving = require('saving')

local turn, receipt = records.locate(args.receipt)
if not receipt or receipt.status ~= 'unknown' or receipt.token ~= args.token then return 0 end
-- That this attempt never reached the tool says nothing of an earlier one.
if args.unentered and receipt.attempt > 1 then return 0 end
receipt.late = true
records.set_field(turn, records.field_of(turn, 'late', receipt.id), payload(args.outcome))
saving.save()
return 1

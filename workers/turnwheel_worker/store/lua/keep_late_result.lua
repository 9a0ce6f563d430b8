-- Keeps the result of a call that had already been closed as unknown, and has the model told. Its status stays,
-- unless its worker never entered the function: then there is no doubt left, and it is cancelled.
local records = require('records')
local saving = require('saving')
local updates = require('updates')

local turn, receipt = records.locate(args.receipt)
if not turn and has_archive then return 'archived' end
if not receipt or receipt.status ~= 'unknown' or receipt.token ~= args.token then return 0 end
-- That this claim never reached the tool says nothing of an earlier attempt, or of a cell's earlier rounds.
if args.unentered and (receipt.attempt > 1 or (receipt.round or 0) > 0) then return 0 end
if receipt.late then return 1 end
local is_cleared = args.unentered and not receipt.reconciled
if is_cleared then receipt.status, receipt.started = 'cancelled', nil end
updates.keep_late_result(turn, receipt, payload(args.outcome), is_cleared)
saving.save()
return 1

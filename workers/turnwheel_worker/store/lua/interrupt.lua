-- Ends a claim that cannot finish: it timed out, it was revoked, or its worker is stopping.
local records = require('records')
local recovery = require('recovery')
local saving = require('saving')

local turn, receipt = records.locate(args.receipt)
if not records.holds(receipt, args.token) then return 0 end
recovery.recover(turn, receipt, args.cause, args)
saving.save()
return 1

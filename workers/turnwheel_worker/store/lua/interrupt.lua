-- Ends a claim that cannot finish: it timed out, it was revoked, or its worker is stopping.
local flow = require('flow')
local receipts = require('receipts')
local records = require('records')
local recovery = require('recovery')
local saving = require('saving')

local turn, receipt = records.locate(args.receipt)
if not records.holds(receipt, args.token) then return 0 end
if args.unentered_status then
  receipts.close_call(turn, receipt, args.unentered_status, encode(prose.NOT_STARTED:format(args.cause)))
  flow.join(turn, receipt)
else
  recovery.recover(turn, receipt, args.cause, args)
end
saving.save()
return 1

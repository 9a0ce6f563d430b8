-- Settles a receipt whose task an operator revoked. A call's turn goes on; a step's is cancelled.
local celery = require('celery')
local flow = require('flow')
local receipts = require('receipts')
local records = require('records')
local saving = require('saving')
local turns = require('turns')

local turn, receipt = records.locate(args.receipt)
if not receipt or not receipt.phase or receipt.phase == 'held' then return 0 end
if receipt.kind == 'step' then
  turns.cancel(turn)
else
  celery.revoke(receipts.abort(turn, receipt, prose.REVOKED, {}))
  flow.join(turn, receipt)
end
saving.save()
return 1

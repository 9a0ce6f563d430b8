-- Records a payment on its receipt before it is sent. Lua has no exact decimals, so the worker adds up
-- the root turn's spending, and this accepts the new total only if the old one still stands.
local records = require('records')
local saving = require('saving')
local spend = require('spend')

local turn, receipt = records.locate(args.receipt)
if not records.holds(receipt, args.token) then return {'closed'} end
if receipt.paid_by then
  if receipt.paid_by ~= args.payment_id then return {'already_paid'} end
else
  local root, field = spend.root_of(turn), 'spent-' .. args.currency
  local spent = call('HGET', root.key, field) or '0'
  if spent ~= args.spent then return {'stale', spent} end
  receipt.paid_by = args.payment_id
  records.set_field(root, field, args.total)
  records.set_field(turn, records.field_of(turn, 'payment', receipt.id), payload(args.payment))
end
saving.save()
return {'recorded'}

-- Records what became of an unknown call. The same finding again is harmless; the opposite is refused.
local records = require('records')
local saving = require('saving')
local tree = require('tree')
local updates = require('updates')

local caller = records.callers_turn(args.turn)
if not caller then return false end
local turn, receipt = records.locate(args.receipt)
if not turn then return {'absent'} end
if not receipt or not tree.is_within(turn, caller) then return {'not_found'} end
if receipt.kind == 'step' then return {'not_unknown', 'a model step'} end
if receipt.status ~= 'unknown' then return {'not_unknown', receipt.status} end

if not receipt.reconciled then
  receipt.reconciled = {happened = args.happened, note = args.note, by = args.by, at = now}
  local finding = '"happened":' .. encode(args.happened) .. ',"note":' .. encode(args.note or cjson.null)
  updates.tell(turn, receipt, finding, not args.happened)
elseif receipt.reconciled.happened ~= args.happened then
  return {'already_reconciled', args.happened and 'not having happened' or 'having happened'}
end
saving.save()
return {'reconciled'}

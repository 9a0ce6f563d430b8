-- For a call that is slow to reach its tool's function. While it is noted as held up, it counts as not started,
-- so a cancel or a lost worker leaves no doubt about it. Its worker must then ask before entering the function.
local records = require('records')
local saving = require('saving')

local _, receipt = records.locate(args.receipt)
if not records.holds(receipt, args.token) then return 0 end
if args.entering then
  receipt.entered, receipt.started = args.token, receipt.started or now
elseif receipt.entered ~= args.token and receipt.attempt == 1 then
  receipt.started = nil
end
saving.save()
return 1

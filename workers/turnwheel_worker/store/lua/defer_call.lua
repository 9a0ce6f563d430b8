-- Gives back a call whose tool was not entered, to be sent again.
local commits = require('commits')
local recovery = require('recovery')

local turn, receipt = commits.fence(args)
if not turn then return commits.conclude(receipt) end

receipt.attempt = receipt.attempt - 1
if receipt.attempt == 0 then receipt.started = nil end
-- Another worker may be idle. If the call comes back even so, there is none that can start it yet.
recovery.put_back(turn, receipt, receipt.deferred and args.delay or 0, nil, 'worker')
receipt.deferred = true
return commits.conclude(1)

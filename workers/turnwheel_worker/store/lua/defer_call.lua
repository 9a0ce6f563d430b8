-- Gives back a call whose tool was not entered, to be sent again after a delay.
local commits = require('commits')
local recovery = require('recovery')

local turn, receipt = commits.fence(args)
if not turn then return commits.conclude(receipt) end

receipt.attempt = receipt.attempt - 1
if receipt.attempt == 0 then receipt.started = nil end
recovery.put_back(turn, receipt, args.delay, nil, 'worker')
return commits.conclude(1)

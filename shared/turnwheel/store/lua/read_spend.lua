-- Replies with a tenant's counters for some days since `since`, as {day, fields}, oldest first, and with the day
-- to go on from, if any is left.
local budget = require('budget')
local spend = require('spend')

local today, days = math.floor(now / spend.DAY), {}
for day = math.max(args.since, today - spend.DAYS_KEPT), today do
  if budget.is_spent() then return {days, day} end
  local fields = call('HGETALL', spend.tenants_day(args.tenant, day))
  if #fields > 0 then days[#days + 1] = {day, fields} end
  budget.charge(#fields / 25)
end
return {days, false}

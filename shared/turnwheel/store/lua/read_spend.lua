-- Replies with a tenant's counters for each day since `since`, as {day, fields}, oldest first.
local spend = require('spend')

local today, days = math.floor(now / spend.DAY), {}
for day = math.max(args.since, today - spend.DAYS_KEPT), today do
  local fields = call('HGETALL', spend.tenants_day(args.tenant, day))
  if #fields > 0 then days[#days + 1] = {day, fields} end
end
return days

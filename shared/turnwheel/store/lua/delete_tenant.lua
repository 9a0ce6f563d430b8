-- Removes a tenant for callers, and leaves a chore to erase what it stored.
local chores = require('chores')

chores.leave('tenant', args.tenant, chores.note('tenant', args.tenant) or {})
return 1

-- Removes a tenant for callers, and leaves a chore to erase what it stored.
local archive = require('archive')
local chores = require('chores')

archive.order_erasure(args)
chores.leave('tenant', args.tenant, chores.note('tenant', args.tenant) or {})
return 1

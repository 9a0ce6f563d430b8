-- Replaces a tenant's quota.
local saving = require('saving')
local tenancy = require('tenancy')

local quota = key.quota .. args.tenant
call('DEL', quota)
for name, value in pairs(args.fields) do call('HSET', quota, name, value) end
tenancy.let_in(args.tenant)
saving.save()
call('PUBLISH', key.inbox, '') -- A write, so that the WAIT behind a repeat covers the original.
return 1

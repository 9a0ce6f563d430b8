-- Replaces a tenant's quota.
local replicas = require('replicas')
local saving = require('saving')
local tenancy = require('tenancy')

local quota = key.quota .. args.tenant
call('DEL', quota)
for name, value in pairs(args.fields) do call('HSET', quota, name, value) end
tenancy.let_in(args.tenant)
saving.save()
replicas.cover_original()
return 1

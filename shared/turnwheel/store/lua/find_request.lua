-- Replies with the id of the turn that a request id made or steered.
local archive = require('archive')
local records = require('records')

local named = call('GET', key.request .. records.tenants_name(args.tenant, args.request_id))
local stub = named and archive.read_request_stub(named, args.tenant)
if stub then return not archive.is_erased(stub) and stub.id end
return named

-- Replies with the id of the turn that a request id made or steered.
local records = require('records')

return call('GET', key.request .. records.tenants_name(args.tenant, args.request_id))

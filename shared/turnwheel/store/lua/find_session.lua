-- Replies with the scope that a session's name stands for now, or false.
local records = require('records')

return not records.is_being_deleted(args.tenant)
  and call('GET', key.session .. records.tenants_name(args.tenant, args.session))

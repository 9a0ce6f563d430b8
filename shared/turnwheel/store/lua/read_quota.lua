-- Replies with the parts of a tenant's quota, each false if it is not set.
return call('HMGET', key.quota .. args.tenant, 'micro_usd_per_day', 'max_running', 'max_queued')

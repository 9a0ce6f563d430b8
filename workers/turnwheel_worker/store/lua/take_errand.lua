-- Replies with an errand's arguments, unless its caller has gone or it was taken under another token.
local errand = key.errand .. args.id
local arguments, token = unpack(call('HMGET', errand, 'arguments', 'token'))
if not arguments or (token and token ~= args.token) then return false end
call('HSET', errand, 'worker', args.worker, 'token', args.token)
return arguments

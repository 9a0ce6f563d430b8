-- Replies with the times before which archived turns, and archived sessions, have expired.
-- With `args.scopes`, replies with those of them that Redis still has any part of.
local lifetimes = require('lifetimes')

if not args.scopes then
  local policy = lifetimes.policy()
  if not has_archive then return {0, 0} end
  return {now - lifetimes.of_turns(), now - lifetimes.of_records(policy.session)}
end
local needed = {}
for _, scope in ipairs(args.scopes) do
  if call('EXISTS', key.archived .. scope, key.resting .. scope) > 0 then needed[#needed + 1] = scope end
end
return needed

-- What turns have used, as whole-number counters. turnwheel/spend.py says what they count.
local records = require('records')

local spend = {}
spend.DAY = 86400000
spend.DAYS_KEPT = 400

function spend.tenants_day(tenant, day)
  return key.spend .. records.tenants_name(tenant, day)
end

function spend.root_of(turn)
  -- While a tree is being erased, its root may have gone.
  return turn.state.root and records.turn(turn.state.root) or turn
end

-- `account` is 'spent' for what a provider reported, and 'estimated' for an attempt that was interrupted.
function spend.add(turn, model, account, counters)
  if not counters then return end
  local tenant = turn.state.tenant
  repeat
    local total = turn.state[account] or {}
    for name, count in pairs(counters) do total[name] = (total[name] or 0) + count end
    turn.state[account] = total
    turn = turn.state.parent and records.turn(turn.state.parent)
  until not turn

  if not tenant then return end
  local day = spend.tenants_day(tenant, math.floor(now / spend.DAY))
  for name, count in pairs(counters) do
    call('HINCRBY', day, account .. ' ' .. name .. ' ' .. model, string.format('%.0f', count))
    if name == 'micro_usd' or name == 'femto_usd' then call('HINCRBY', day, name, string.format('%.0f', count)) end
  end
  call('PEXPIRE', day, string.format('%.0f', spend.DAYS_KEPT * spend.DAY))
end

-- The millionths of a dollar that a tenant may still spend today, or false if it has no budget.
function spend.left_today(tenant)
  local most = tenant and call('HGET', key.quota .. tenant, 'micro_usd_per_day')
  if not most then return false end
  local cost = call('HMGET', spend.tenants_day(tenant, math.floor(now / spend.DAY)), 'micro_usd', 'femto_usd')
  return most - (cost[1] or 0) - (cost[2] or 0) / 1e9
end

return spend

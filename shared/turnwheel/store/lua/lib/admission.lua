-- Whether the fleet can take a new turn. Each check gives nil, or the reply that refuses the turn.
local fleet = require('fleet')
local memory = require('memory')
local queues = require('queues')
local records = require('records')
local spend = require('spend')
local tenancy = require('tenancy')

-- Cancelling a turn searches its session's line.
local LONGEST_LINE = 250000
local admission = {}

-- With no worker running, nothing is known and everything is taken. The second result says whether one is.
function admission.check_offers()
  local offers = fleet.live_offers()
  if #offers == 0 then return nil, false end
  local function is_offered(name)
    for _, offer in ipairs(offers) do
      if call('SISMEMBER', offer, name) == 1 then return true end
    end
  end
  local is_checked = true
  for _, name in ipairs(args.needs) do
    if not is_offered(name) then
      -- A pool of tool workers says nothing of what the model workers will have.
      local is_about_steps = name:find('^provider:') or name:find('^option:') or name:find('^says:')
      if not is_about_steps or is_offered('queue:' .. constant.STEPS_QUEUE) then
        return {'not_offered', name, call('SUNION', unpack(offers))}
      end
      is_checked = false
    end
  end
  for _, name in ipairs(args.must_be_free) do
    if is_offered(name) then return {'name_taken', name} end
  end
  return nil, is_checked
end

-- `args.unpriced` is the field that names a model with no price, if one does.
function admission.check_tenant(tenant)
  if records.is_being_deleted(tenant) then return {'tenant_being_deleted'} end
  local left = spend.left_today(tenant)
  if left and args.unpriced then return {'unpriced', args.unpriced} end
  if left and left <= 0 then return {'quota_exceeded'} end
end

function admission.check_room(scope, tenant)
  if tenant and tenancy.has_full_queue(tenant) then return {'queue_full'} end
  local most = call('HGET', key.meta, 'max_backlog')
  -- Workers publish the policy. Until one has, a turn that is cancelled still needs a retention.
  if not most then
    fleet.publish_policy(args.policy)
    most = call('HGET', key.meta, 'max_backlog')
  end
  -- When tools are the bottleneck, every turn starts at once and the backlog is in their queues.
  local backlog = call('ZCARD', key.turns .. 'queued')
  for _, queue in ipairs(queues.all()) do
    if queues.main(queue) ~= constant.NEW_TURNS_QUEUE then
      backlog = backlog + queues.depth(queue)
    end
  end
  -- In an outage they start at once too, and wait on timers.
  local blocked = call('HGETALL', key.blocked)
  for position = 1, #blocked, 2 do
    if blocked[position]:find('^provider') then backlog = backlog + blocked[position + 1] end
  end
  if call('LLEN', key.pending .. scope) >= LONGEST_LINE then return {'backlog_full'} end
  local function check(backlog_bound, with_reserve)
    if backlog >= backlog_bound then return {'backlog_full'} end
    if not memory.has_room_for(args.size, with_reserve) then return {'memory_full'} end
  end
  -- There is a reserve past both bounds, so that one tenant's backlog does not get another's turn refused.
  local refusal = check(tonumber(most))
  if refusal and tenancy.is_below_average(tenant) then return check(2 * most, true) end
  return refusal
end

return admission

-- Whose key a step uses. Outages and rates are kept for each account: a model, as reached with one key.
--
-- Only workers see keys. Where they ask for tenants' own, a tenant is taken to have one until a worker has found
-- that it uses the operator's. So a limit on the operator's key never holds up a tenant that has its own.
local MEMORY = 30000
local accounts = {}

local function marker(turn, model)
  return key.keyless .. model:match('^[^/]*') .. ' ' .. turn.state.tenant
end

local function tenants_own(turn, model)
  return model .. '\n' .. turn.state.tenant
end

-- For the offer of a worker that is about to claim one of the turn's steps.
function accounts.note_worker(turn, offer)
  local state = turn.state
  state.may_have_key = state.tenant and call('SISMEMBER', key.offer .. offer, 'keys:tenants') == 1 or nil
end

function accounts.expected(turn, model)
  return turn.state.may_have_key and call('EXISTS', marker(turn, model)) == 0 and tenants_own(turn, model) or model
end

function accounts.of(step)
  return step.account or step.name
end

function accounts.assign(step, account)
  if account ~= accounts.of(step) then step.booked = nil end
  step.account = account ~= step.name and account or nil
end

-- For a worker that has found the other kind of key than was expected.
function accounts.correct(turn, step, has_own_key)
  if has_own_key then
    call('DEL', marker(turn, step.name))
  else
    call('SET', marker(turn, step.name), 1, 'PX', MEMORY)
  end
  accounts.assign(step, has_own_key and tenants_own(turn, step.name) or step.name)
  step.probes, step.tests_model = nil, nil
end

return accounts

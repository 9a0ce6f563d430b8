-- Counts of the root turns that ended in each minute and each hour, for the whole partition and for each tenant.
--
-- A period is one field, so reading takes no longer after a million turns. It is a JSON list: a count for each of
-- the four endings, how many of those turns had started, their total and their longest wait, tokens and cost.
local budget = require('budget')
local records = require('records')

local COLUMN_OF = {completed = 1, incomplete = 2, failed = 3, cancelled = 4}
local STARTED, TOTAL_WAIT, LONGEST_WAIT, TOKENS, MICRO_USD = 5, 6, 7, 8, 9
-- A period's milliseconds, how many periods share a key, and how many keys are kept besides the present one.
local SCALES = {minute = {length = 60000, per_key = 60, kept = 2}, hour = {length = 3600000, per_key = 24, kept = 31}}
local activity = {}

local function present_page(scale)
  return math.floor(now / scale.length / scale.per_key)
end

local function key_of(every, page, tenant)
  return key.activity .. records.tenants_name(tenant, every .. ':' .. page)
end

local function add(row, state, ending)
  row[COLUMN_OF[ending]] = row[COLUMN_OF[ending]] + 1
  if state.started then
    row[STARTED], row[TOTAL_WAIT] = row[STARTED] + 1, row[TOTAL_WAIT] + (state.waited or 0)
    row[LONGEST_WAIT] = math.max(row[LONGEST_WAIT], state.waited or 0)
  end
  for _, account in pairs({state.spent, state.estimated}) do
    row[TOKENS] = row[TOKENS] + (account.input_tokens or 0) + (account.output_tokens or 0)
    row[MICRO_USD] = row[MICRO_USD] + (account.micro_usd or 0) + (account.femto_usd or 0) / 1e9
  end
  return row
end

local function count_for(tenant, state, ending)
  for every, scale in pairs(SCALES) do
    local name, period = key_of(every, present_page(scale), tenant), math.floor(now / scale.length)
    local stored = call('HGET', name, period)
    call('HSET', name, period, encode(add(cjson.decode(stored or '[0,0,0,0,0,0,0,0,0]'), state, ending)))
    if not stored then call('PEXPIRE', name, string.format('%.0f', (scale.kept + 1) * scale.per_key * scale.length)) end
  end
  budget.charge(1)
end

-- A root's spend includes its sub-agents'.
function activity.count(state, ending)
  if state.parent then return end
  count_for(nil, state, ending)
  if state.tenant then count_for(state.tenant, state, ending) end
end

-- Gives the present period's number, and the fields of every key that the latest `count` periods are in.
function activity.read(tenant, every, count)
  local scale, pages = SCALES[every], {}
  local present = math.floor(now / scale.length)
  for page = math.floor((present - count + 1) / scale.per_key), count > 0 and present_page(scale) or 0 do
    pages[#pages + 1] = call('HGETALL', key_of(every, page, tenant))
  end
  return present, pages
end

function activity.forget(tenant)
  for every, scale in pairs(SCALES) do
    for age = 0, scale.kept + 1 do call('UNLINK', key_of(every, present_page(scale) - age, tenant)) end
  end
end

return activity

-- Sets what a call costs at a provider, before it is sent there. Replies 'recorded', or why it must not be sent.
-- Without `args.micro_usd` the price is not known, which only a turn with no cap and no budget can afford.
local records = require('records')
local saving = require('saving')
local spend = require('spend')
local tree = require('tree')

local turn, receipt = records.locate(args.receipt)
if not records.holds(receipt, args.token) then return 'closed' end

local left = spend.left_today(turn.state.tenant) or math.huge
for each in tree.upwards(turn) do
  local state = each.state
  local used = ((state.spent or {}).micro_usd or 0) + ((state.estimated or {}).micro_usd or 0)
  left = math.min(left, (state.max_micro_usd or math.huge) - used)
end
if not args.micro_usd then return left == math.huge and 'recorded' or 'unpriced' end

local more = args.micro_usd - (receipt.charged or 0)
if more > math.max(left, 0) then return 'over_cap' end
receipt.charged = args.micro_usd
spend.add(turn, args.model, 'spent', {micro_usd = more})
saving.save()
return 'recorded'

-- Moves a claimed step to the account of the key that it turns out to use.
-- Replies 1 if it may go on. If that account is failing or has rates, the step goes back in line, to be
-- claimed as the account's other steps are.
local accounts = require('accounts')
local queues = require('queues')
local receipts = require('receipts')
local records = require('records')
local saving = require('saving')

local turn, step = records.locate(args.receipt)
if not records.holds(step, args.token) then return 0 end

accounts.correct(turn, step, args.has_own_key)
local is_clear = call('EXISTS', key.outage .. accounts.of(step)) + call('HEXISTS', key.rates, step.name) == 0
if not is_clear then
  receipts.leave_phase(turn, step)
  step.status, step.attempt = 'queued', step.attempt - 1
  queues.send_first(turn, step)
end
saving.save()
return is_clear and 1 or 0

-- Which volume has a scope's files, where not all workers see the same one.
local flow = require('flow')
local queues = require('queues')
local receipts = require('receipts')
local spend = require('spend')

-- A worker whose offer has expired is taken to meet any need.
local UNTIL_OFFER_IS_RENEWED = 500
local volumes = {}

function volumes.of(turn)
  local root = spend.root_of(turn).state
  return root.volume or root.session and call('HGET', key.origin .. root.scope, 'volume')
end

-- For a worker that is about to take a call. The digest of its offer ends with its volume's name. If that is
-- another, the call has waited in vain for the files: it fails, to tell the model, and later ones start afresh.
function volumes.admits(turn, receipt, digest)
  local root, own, used = spend.root_of(turn).state, digest:match('%.(%x+)$'), volumes.of(turn)
  local is_elsewhere = own and used and used ~= own
  if is_elsewhere and not receipt.stranded_at then
    queues.send_at(receipt, now + UNTIL_OFFER_IS_RENEWED, 'worker')
    return false
  end
  if own and own ~= root.volume then
    root.volume = own
    if root.session then call('HSET', key.origin .. root.scope, 'volume', own) end
  end
  if is_elsewhere then
    receipts.close_call(turn, receipt, 'failed', encode(prose.FILES_GONE))
    flow.join(turn, receipt)
  end
  return not is_elsewhere
end

return volumes

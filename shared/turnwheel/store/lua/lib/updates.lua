-- Telling models what has become known of an unknown call. An update waits in a list, and enters the transcript
-- when a step is claimed: only then is no response on its way, and no call without its result.
local events = require('events')
local origins = require('origins')
local records = require('records')
local spend = require('spend')
local transcript = require('transcript')

local MOST_BYTES_FOR_A_STEP = 2 * 1024 * 1024
local LONGEST_INPUT = 16384
local updates = {}

local function leave(scope, entry, kept_with)
  if call('EXISTS', kept_with .. scope) == 0 then return end
  call('RPUSH', key.updates .. scope, entry)
  records.expire_with(key.updates .. scope, kept_with .. scope)
end

-- `fields` are the members of an `Update` that say what is now known.
function updates.tell(turn, receipt, fields)
  local input = records.edited_input(turn, receipt) or events.data_at(turn, receipt.call_event):match(',"input":(.*)}$')
  local entry = '{"kind":"update","receipt_id":"' .. receipt.id .. '","name":' .. encode(receipt.name)
    .. (#input <= LONGEST_INPUT and ',"input":' .. input or '') .. ',' .. fields .. '}'
  local root = spend.root_of(turn)
  leave(root.state.scope, entry, key.transcript)
  if turn ~= root and not turn.state.ended then leave(turn.state.scope, entry, key.transcript) end
  for _, fork in ipairs(origins.forks_since(root.state.scope, root.state.created)) do leave(fork, entry, key.origin) end
end

-- `outcome` is JSON with a status and a result. The receipt's own status stays unknown.
function updates.keep_late_result(turn, receipt, outcome)
  receipt.late = true
  records.set_field(turn, records.field_of(turn, 'late', receipt.id), outcome)
  updates.tell(turn, receipt, '"late_result":' .. outcome)
end

function updates.enter(turn)
  local size = 0
  while size < MOST_BYTES_FOR_A_STEP do
    local entry = call('LPOP', key.updates .. turn.state.scope)
    if not entry then return end
    transcript.append(turn, entry)
    size = size + #entry
  end
end

return updates

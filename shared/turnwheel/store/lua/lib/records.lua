-- Turns and receipts as tables. Changes to them stay in memory until `saving` writes them.
--
-- A step's id is "<turn>-<n>", and a call's is "<its step or cell>-<n>".
-- A receipt's status is public. Its phase says what it is waiting for:
--   held     the calls before it           sent     a worker
--   timer    a delay                       claimed  its worker's commit
--   waiting  an approval or an answer      joining  its nested calls, or its child
-- A receipt without a phase is closed.
local budget = require('budget')
local chores = require('chores')

local records = {}
records.opened = {}

function records.add_turn(id, state)
  local turn = {id = id, key = key.turn .. id, state = state, receipts = {}, fields = {}, emitted = {}}
  records.opened[id] = turn
  budget.charge(1)
  return turn
end

function records.turn(id)
  if records.opened[id] then return records.opened[id] end
  local state = call('HGET', key.turn .. id, 'state')
  return state and records.add_turn(id, cjson.decode(state))
end

function records.is_being_deleted(tenant)
  return tenant and chores.note('tenant', tenant)
end

-- Whether a turn's session or tenant has been deleted, and the turn has yet to be erased.
function records.is_deleted(state)
  local scope = state.session and state.scope or state.roots_session_scope
  return scope and chores.note('delete', scope) or records.is_being_deleted(state.tenant)
end

-- For a client. One that acts for a tenant finds that tenant's turns only.
function records.callers_turn(id)
  local turn = records.turn(id)
  if not turn or records.is_deleted(turn.state) then return false end
  return (not args.tenant or args.tenant == turn.state.tenant) and turn
end

-- Ends the key of something that a caller names, such as a session. The length keeps tenants' names apart.
function records.tenants_name(tenant, name)
  return #(tenant or '') .. ':' .. (tenant or '') .. ':' .. name
end

-- For a key that may be made while its scope is idle, and so must not outlive the scope's `other`.
function records.expire_with(name, other)
  local time = call('PEXPIRETIME', other)
  if time == -2 then call('UNLINK', name) end
  if time > 0 then call('PEXPIREAT', name, string.format('%.0f', time)) end
end

function records.set_field(turn, name, value)
  local fields = turn.fields
  fields[#fields + 1] = name
  fields[#fields + 1] = value
end

function records.field_of(turn, kind, receipt_id)
  return kind .. receipt_id:sub(#turn.id + 1)
end

-- The input that an approver put in place of the model's, if any.
function records.edited_input(turn, receipt)
  return receipt.edited and call('HGET', turn.key, records.field_of(turn, 'edited', receipt.id))
end

function records.add_receipt(turn, id, receipt)
  receipt.id = id
  turn.receipts[id] = receipt
  budget.charge(1)
  return receipt
end

local function open_receipt(turn, id)
  if turn.receipts[id] then return turn.receipts[id] end
  local record = call('HGET', turn.key, records.field_of(turn, 'receipt', id))
  return record and records.add_receipt(turn, id, cjson.decode(record))
end

function records.latest_step(turn)
  return turn.state.step > 0 and open_receipt(turn, turn.id .. '-' .. turn.state.step)
end

function records.child_of(turn, parent, index)
  return open_receipt(turn, parent.id .. '-' .. index)
end

function records.parent_of(turn, receipt)
  return open_receipt(turn, receipt.id:match('^(.*)%-%d+$'))
end

function records.locate(receipt_id)
  local turn = records.turn(receipt_id:match('^[^-]*'))
  return turn, turn and open_receipt(turn, receipt_id)
end

function records.holds(receipt, token)
  return receipt and receipt.phase == 'claimed' and receipt.token == token
end

function records.write(turn)
  records.set_field(turn, 'state', encode(turn.state))
  for id, receipt in pairs(turn.receipts) do
    receipt.id = nil
    records.set_field(turn, records.field_of(turn, 'receipt', id), encode(receipt))
  end
  -- In slices, because Lua's stack limits unpack().
  local fields = turn.fields
  for first = 1, #fields, 2000 do
    call('HSET', turn.key, unpack(fields, first, math.min(first + 1999, #fields)))
  end
end

return records

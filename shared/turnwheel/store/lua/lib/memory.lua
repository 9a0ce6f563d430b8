-- How full Redis is. Admission keeps room for what unfinished turns will store, and if they outgrow that all the
-- same, they are stopped well before Redis's container is full.
local fleet = require('fleet')

-- Shares of maxmemory.
local ADMIT_UP_TO, RESERVE_UP_TO, WORK_UP_TO = 0.85, 0.95, 1.2
local FRESH_FOR, TRUSTED_FOR = 20, 2000
-- The typical turn is the mean of about this many of the latest. A new store begins with a guess that counts as a few.
local TURNS_AVERAGED, GUESS, GUESS_COUNTS_AS = 200, 65536, 4
local memory = {}

-- Gives the bytes in use and the limit, which is 0 if nobody knows it. Without a maxmemory it is half of the
-- machine's, since rewriting the log may take as much again.
function memory.measure()
  local limit = tonumber(fleet.server_value('memory', 'maxmemory') or 0)
  if limit == 0 then limit = math.floor((fleet.server_value('memory', 'total_system_memory') or 0) / 2) end
  return tonumber(fleet.server_value('memory', 'used_memory') or 0), limit
end

local function is_past_working(used, limit)
  return limit > 0 and used > limit * WORK_UP_TO
end

-- For the scripts that do not measure, because they may not or because another has just done so.
function memory.record()
  local is_past = is_past_working(memory.measure())
  call('HSET', key.meta, 'memory_exhausted', is_past and 1 or 0, 'memory_measured', now)
  return is_past
end

-- After memory has been freed.
function memory.forget_record()
  call('HDEL', key.meta, 'memory_exhausted')
end

local is_exhausted

function memory.is_exhausted()
  if is_exhausted == nil then
    local recorded, at = unpack(call('HMGET', key.meta, 'memory_exhausted', 'memory_measured'))
    local age = math.abs(now - (at or 0))
    is_exhausted = recorded == '1' and age < TRUSTED_FOR
    if age > FRESH_FOR and fleet.server_info('memory') ~= '' then is_exhausted = memory.record() end
  end
  return is_exhausted
end

-- `sizes` are the bytes that some ended turns stored after they were admitted.
function memory.learn(sizes)
  local typical, count = unpack(call('HMGET', key.meta, 'turn_bytes', 'turns_measured'))
  typical, count = typical or GUESS, count or GUESS_COUNTS_AS
  for _, size in ipairs(sizes) do
    count = math.min(count + 1, TURNS_AVERAGED)
    typical = typical + (size - typical) / count
  end
  call('HSET', key.meta, 'turn_bytes', string.format('%.0f', typical), 'turns_measured', count)
end

function memory.reserved()
  local typical = tonumber(call('HGET', key.meta, 'turn_bytes') or GUESS)
  local active = call('ZCARD', key.turns .. 'queued') + call('ZCARD', key.turns .. 'running')
  -- Turns may wait for days. If a few large ones set their price, nothing would be admitted to bring it down.
  return active * typical + call('ZCARD', key.turns .. 'waiting') * math.min(typical, GUESS)
end

-- What the other partitions on this server have reserved.
function memory.note_neighbours(bytes)
  if bytes ~= tonumber(call('HGET', key.meta, 'reserved_by_others') or 0) then
    call('HSET', key.meta, 'reserved_by_others', string.format('%.0f', bytes))
  end
end

function memory.has_room_for(bytes, with_reserve)
  local used, limit = memory.measure()
  if key.is_sharded and limit > 0 then used = used + (call('HGET', key.meta, 'reserved_by_others') or 0) end
  return limit == 0 or used + memory.reserved() + bytes <= limit * (with_reserve and RESERVE_UP_TO or ADMIT_UP_TO)
end

return memory

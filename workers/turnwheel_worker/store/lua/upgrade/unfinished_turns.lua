-- Moves some unfinished turns, oldest first. Replies with how many.
local format1 = require('format1')
local saving = require('saving')

if call('HEXISTS', key.format, 'upgrading') == 0 then return 0 end
local count = 0
for _, status in ipairs({'running', 'waiting', 'queued'}) do
  while not format1.has_done_enough() do
    local id = call('ZPOPMIN', args.old .. 'turns:' .. status)[1]
    if not id then break end
    format1.move_turn(id)
    count = count + 1
  end
end
saving.save()
return count

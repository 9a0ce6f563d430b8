-- Hands the tally to one worker, so that a sum over workers counts everything once.
local counts = call('HGETALL', key.tally)
call('DEL', key.tally)
return counts

-- Takes in the other partitions' `bookings` of shared rates, and the memory `reserved` by those on this server.
-- Replies with this partition's server, reserved memory and bookings.
local memory = require('memory')
local pace = require('pace')

memory.note_neighbours(args.reserved)
pace.note_neighbours(args.bookings)
return {call('HGET', key.meta, 'server') or '', memory.reserved(), call('HGETALL', key.bookings)}

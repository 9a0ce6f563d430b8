-- Replies with a failed delivery's {record, event type}, or false if its turn is gone.
local record = call('HGET', key.turn .. args.turn, 'webhook-' .. args.cursor)
local event = record and call('XRANGE', key.events .. args.turn, args.cursor, args.cursor)[1]
return event and {record, event[2][2]} or false

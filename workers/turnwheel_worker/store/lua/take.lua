-- Answers a queue's bell. Replies with up to `count` messages from its backlog, the fairest first.
-- Without a count, they go into the queue.
local queues = require('queues')
local saving = require('saving')

local messages = {}
if not args.count then queues.top_up(args.queue) end
for position = 1, args.count or 0 do
  messages[position] = queues.take(args.queue)
  if not messages[position] then break end
end
queues.ring_bell(args.queue)
saving.save()
return messages

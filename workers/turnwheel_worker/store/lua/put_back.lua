-- Returns popped messages to the front of their queue, in their order. A full Redis refuses a plain RPUSH.
for position = #args.messages, 1, -1 do call('RPUSH', key.celery .. args.queue, payload(args.messages[position])) end

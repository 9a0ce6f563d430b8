-- Removes an errand whose caller has stopped waiting. A worker that has it stops at its next piece.
local message = call('HGET', key.errand .. args.id, 'message')
if message then call('LREM', key.celery .. args.queue, 0, message) end
return call('UNLINK', key.errand .. args.id, key.reply .. args.id)

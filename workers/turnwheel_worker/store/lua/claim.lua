-- Gives receipts to the worker that popped their messages.
local claims = require('claims')
local saving = require('saving')

local replies = {}
for position, claim in ipairs(args.claims) do replies[position] = claims.answer(claim) end
saving.save()
return replies

-- Removes a session for callers, and begins to erase its turns. Replies 1 if a chore is left to erase the rest.
-- The scope is named, so that a repeat cannot remove a new session of the same name.
-- There is none if the name has expired, while the archive may still have its turns.
local archive = require('archive')
local chores = require('chores')
local replicas = require('replicas')
local saving = require('saving')
local sessions = require('sessions')
local turns = require('turns')

if call('GET', turns.session_key(args.tenant, args.session)) == (args.scope or false) then
  archive.order_erasure(args)
  if args.scope then sessions.delete(args) end
  saving.save()
else
  replicas.cover_original()
end
return args.scope and chores.note('delete', args.scope) and 1 or 0

-- Removes a session for callers, and begins to erase its turns. Replies 1 if a chore is left to erase the rest.
-- The scope is named, so that a repeat cannot remove a new session of the same name.
local chores = require('chores')
local replicas = require('replicas')
local saving = require('saving')
local sessions = require('sessions')
local turns = require('turns')

if call('GET', turns.session_key(args.tenant, args.session)) == args.scope then
  sessions.delete(args)
  saving.save()
else
  replicas.cover_original()
end
return chores.note('delete', args.scope) and 1 or 0

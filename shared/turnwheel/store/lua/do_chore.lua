-- Does one batch of the chore with `args.kind` and `args.subject`, or else of the one that has waited longest.
-- Replies 1 while that one, or else any, is unfinished.
local chores = require('chores')
local indexes = require('indexes')
local retention = require('retention')
local saving = require('saving')
local sessions = require('sessions')
local tenants = require('tenants')
local turns = require('turns')
local updates = require('updates')

local BATCHES = {
  delete = sessions.delete_some,
  supersede = sessions.supersede_some,
  expire = retention.expire_some,
  abandon = turns.cancel_abandoned,
  forget = indexes.forget_expired,
  tenant = tenants.delete_some,
  tell = updates.tell_forks,
}

local kind, subject = args.kind, args.subject
if not kind then kind, subject = (call('ZRANGE', key.chores, 0, 0)[1] or ''):match('^(%S+) (.*)$') end
local note = kind and chores.note(kind, subject)
if not note then return 0 end
local is_done = chores.advance(kind, subject, note, BATCHES[kind])
saving.save()
if args.kind then return is_done and 0 or 1 end
return call('EXISTS', key.chores)

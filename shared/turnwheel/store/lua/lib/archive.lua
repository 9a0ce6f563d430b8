-- What Redis knows of the archive. Workers do the moving, with the scripts in their lua/archive/.
--
-- A turn that has ended, and a scope with no unfinished turn, wait in `key.archivable`. Any change to one changes its
-- score there, which tells whoever has copied it that the copy is outdated.
--
-- An archived turn leaves a stub for each request id. An archived scope keeps its small keys, and gains a stub that
-- says how many entries are `missing` from the front of its transcript. Later entries follow those as usual.
local records = require('records')

local FINGERPRINT_KEPT = 12
local archive = {}

local function digest_of(session)
  return redis.sha1hex(session):sub(1, 16)
end

-- The state of a turn's root, without opening that turn.
function archive.root_state(state)
  local stored = state.root and call('HGET', key.turn .. state.root, 'state')
  return stored and cjson.decode(stored) or state
end

-- Archived records name their session by this. `state` is a turn's, or a session's with its `tenant`.
function archive.session_digest(state)
  local session = archive.root_state(state).session
  return session and digest_of(session)
end

-- A scope stays while any of its turns does, since their events point into its transcript.
function archive.note_member(scope, turn_id)
  call('HSET', key.resting .. scope, turn_id, '')
end

-- `kind` is 'turn' or 'scope'.
function archive.line_up(kind, id, since)
  call('ZADD', key.archivable, since, kind .. ' ' .. id)
end

function archive.note_idle(state, since)
  if not has_archive then return end
  call('HSET', key.resting .. state.scope, 'about', encode({
    idle = since, is_session = state.session ~= nil,
    tenant = state.tenant, session_digest = archive.session_digest(state),
  }))
  archive.line_up('scope', state.scope, since)
end

-- For a scope that has a new turn. Gives true if that turn has to wait for its history.
function archive.note_busy(scope)
  if not has_archive then return nil end
  call('ZREM', key.archivable, 'scope ' .. scope)
  return call('EXISTS', key.archived .. scope) == 1 or nil
end

-- `version` differs each time that the scope is archived.
function archive.scope_stub(scope)
  local stored = has_archive and call('GET', key.archived .. scope)
  if not stored then return nil end
  local missing, idle, version, kind = stored:match('^(%d+) (%d+) (%d+) (%a)$')
  return {missing = tonumber(missing), idle = tonumber(idle), version = version, is_session = kind == 's'}
end

function archive.write_scope_stub(scope, stub)
  local stored = string.format('%d %.0f %s %s', stub.missing, stub.idle, stub.version, stub.is_session and 's' or 't')
  call('SET', key.archived .. scope, stored, 'KEEPTTL')
end

function archive.missing_entries(scope)
  local stub = archive.scope_stub(scope)
  return stub and stub.missing or 0
end

-- The key that exists for as long as the scope does.
function archive.history_key(scope)
  return (has_archive and call('EXISTS', key.archived .. scope) == 1 and key.archived or key.transcript) .. scope
end

-- An erasure is of one session name of a tenant's or, without a digest, of the whole tenant.
function archive.erasure_name(tenant, session_digest)
  return records.tenants_name(tenant, session_digest or '')
end

-- For a deletion. What has ended before now is gone for callers, and workers will erase it.
function archive.order_erasure(owner)
  if not has_archive then return end
  local name = archive.erasure_name(owner.tenant, archive.session_digest(owner))
  call('SET', key.erased .. name, now)
  call('ZADD', key.erasures, 'NX', now, name)
end

-- `archived` has a `tenant`, a `session_digest` and when it `ended`.
function archive.is_erased(archived)
  local function is_covered(digest)
    return archived.ended < tonumber(call('GET', key.erased .. archive.erasure_name(archived.tenant, digest)) or 0)
  end
  return archived.session_digest and is_covered(archived.session_digest) or archived.tenant and is_covered(nil)
end

function archive.request_stub(turn, fingerprint)
  local digest = archive.session_digest(turn.state) or ''
  return string.format('%s %s %.0f %s', turn.id, fingerprint:sub(1, FINGERPRINT_KEPT), turn.state.ended, digest)
end

-- For the value of a request's key. Nil if that is only a turn's id.
function archive.read_request_stub(stored, tenant)
  local id, fingerprint, ended, digest = stored:match('^(%S+) (%x*) (%d+) (%x*)$')
  return id and {
    id = id, fingerprint = fingerprint, ended = tonumber(ended), tenant = tenant,
    session_digest = digest ~= '' and digest or nil,
  }
end

return archive

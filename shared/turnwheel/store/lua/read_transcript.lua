-- Replies with some of a transcript's entries from `args.start` on, up to `args.stop`, with its length, and with how
-- many at its front are in the archive. If `args.start` is among those, there are no entries.
local archive = require('archive')

local MOST_ENTRIES, MOST_BYTES = 200, 1024 * 1024

local name, found, size = key.transcript .. args.scope, {}, 0
local missing = archive.missing_entries(args.scope)
local length = missing + call('LLEN', name)
if args.start < missing then return {found, length, missing} end
for position = args.start, math.min(args.stop or length, length, args.start + MOST_ENTRIES) - 1 do
  found[#found + 1] = call('LINDEX', name, position - missing)
  size = size + #found[#found]
  if size >= MOST_BYTES then break end
end
return {found, length, missing}

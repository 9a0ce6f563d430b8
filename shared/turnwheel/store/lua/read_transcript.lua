-- Replies with some of a transcript's entries from `args.start` on, up to `args.stop`, and with its length.
local MOST_ENTRIES, MOST_BYTES = 200, 1024 * 1024

local name, found, size = key.transcript .. args.scope, {}, 0
local length = call('LLEN', name)
for position = args.start, math.min(args.stop or length, length, args.start + MOST_ENTRIES) - 1 do
  found[#found + 1] = call('LINDEX', name, position)
  size = size + #found[#found]
  if size >= MOST_BYTES then break end
end
return {found, length}

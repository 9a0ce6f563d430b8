-- The start of every script. Anything else that a file uses, it names with require().
--
-- ARGV[1] is a JSON object of named arguments. JSON from users, tools and models is never decoded here,
-- because cjson rounds large integers and turns [] into {}: it travels in later ARGV, named by position.
local args = cjson.decode(ARGV[1])
local call, encode = redis.call, cjson.encode

local time = call('TIME')
local now, microseconds = time[1] * 1000 + math.floor(time[2] / 1000), time[1] * 1000000 + time[2]

-- It comes with the check of the store's format, so a fleet without one reads nothing for it.
local has_archive = false

local function payload(position)
  return position and ARGV[position]
end

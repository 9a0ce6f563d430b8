-- The start of every script. Anything else that a file uses, it names with require().
--
-- ARGV[1] is a JSON object of named arguments. JSON from users, tools and models is never decoded here,
-- because cjson rounds large integers and turns [] into {}: it travels in later ARGV, named by position.
local args = cjson.decode(ARGV[1])
local call, encode = redis.call, cjson.encode

local time = call('TIME')
local now, microseconds = time[1] * 1000 + math.floor(time[2] / 1000), time[1] * 1000000 + time[2]

local function payload(position)
  return position and ARGV[position]
end

-- A stand-in for the table that `load` gives. Libraries are loaded this way, so two may require each other.
local function loaded(stand_in)
  stand_in[1] = stand_in[1] or stand_in[2]()
  return stand_in[1]
end
local STAND_IN = {
  __index = function(stand_in, name) return loaded(stand_in)[name] end,
  __newindex = function(stand_in, name, value) loaded(stand_in)[name] = value end,
}
local function on_first_use(load)
  return setmetatable({false, load}, STAND_IN)
end

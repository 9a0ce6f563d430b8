-- How much one script may do, since Redis serves nobody else meanwhile. A loop over anything that can be long
-- stops once this is spent, and leaves the rest to its caller's next script or to a chore.
--
-- Work is counted and not timed, because Redis's clock stands still during a script. A unit is about what it
-- takes to read a record and write it back.
local UNITS, BYTES_PER_UNIT = 400, 4096
local spent = 0
local budget = {}

function budget.charge(units, bytes)
  spent = spent + units + (bytes or 0) / BYTES_PER_UNIT
end

function budget.is_spent()
  return spent >= UNITS
end

return budget

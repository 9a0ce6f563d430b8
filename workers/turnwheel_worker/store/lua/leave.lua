-- A worker's last word. Any claim that it still has is recovered at once.
local recovery = require('recovery')

recovery.dismiss(args.worker)
return 1

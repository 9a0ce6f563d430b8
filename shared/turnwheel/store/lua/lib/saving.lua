-- The last thing that a transition does: its messages, its records and its news all go out here.
local archive = require('archive')
local events = require('events')
local indexes = require('indexes')
local news = require('news')
local queues = require('queues')
local records = require('records')
local reports = require('reports')

local saving = {}

function saving.save()
  queues.flush()
  news.publish()
  for _, turn in pairs(records.opened) do
    events.save_draft(turn)
    local waiters = turn.state.ended and turn.state.waiters
    if turn.state.ended then turn.state.waiters, turn.state.readers, turn.state.streamed = nil, nil, nil end
    indexes.update(turn)
    records.write(turn)
    if turn.state.ended and has_archive then archive.line_up('turn', turn.id, now) end
    if waiters then
      local report = reports.of(turn)
      for inbox in pairs(waiters) do call(key.publish, key.inbox .. inbox, report) end
    end
    if turn.after_saving then turn.after_saving(turn) end
  end
end

return saving

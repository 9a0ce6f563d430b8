-- Adds the latest progress of some running calls. One that is repeated, or has been overtaken, adds nothing.
local events = require('events')
local records = require('records')
local saving = require('saving')

for _, report in ipairs(args.reports) do
  local turn, receipt = records.locate(report.receipt)
  local latest = receipt and receipt.progress
  local is_news = not latest or latest.token ~= report.token or latest.number < report.number
  if is_news and records.holds(receipt, report.token) then
    receipt.progress = {token = report.token, number = report.number}
    events.emit(turn, 'tool.progress', '{"receipt_id":"' .. receipt.id .. '","name":' .. encode(receipt.name)
      .. ',"data":' .. payload(report.data) .. '}')
  end
end
saving.save()
return 1

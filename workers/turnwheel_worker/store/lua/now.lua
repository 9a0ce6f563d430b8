-- Replies with Redis's time, in milliseconds.
return now

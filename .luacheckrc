-- Lua as Redis runs it, after turnwheel/store/scripts.py has put a script together.
std = 'lua51'
max_line_length = 120
read_globals = {
  'ARGV', 'cjson', 'redis',
  -- Replaced by their values: see `compiled`.
  'key', 'prose', 'constant',
  -- The prelude's.
  'call', 'encode', 'now', 'microseconds', 'has_archive', 'payload',
}
globals = {args = {other_fields = true}}
files['**/prelude.lua'] = {ignore = {'211'}}

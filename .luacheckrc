std = 'lua51'
max_line_length = 100
read_globals = {
  'ARGV', 'KEYS', 'cmsgpack', 'redis', 'struct', 'operation',
  -- Rust declares these, and src/store/protocol/script.rs writes their values into the script.
  'Hint', 'Keys', 'Kind', 'Limit', 'Old', 'Reach', 'Reserved', 'Rule', 'Status', 'Timing',
  'Acquired', 'Adopted', 'Cancelled', 'Cause', 'CheckedIn', 'Done', 'Ended', 'Looked', 'Pulse',
  'Begun', 'Logged', 'Merged', 'Stage', 'Timed', 'Turn',
  'Event', 'Gated', 'Holding', 'Printed', 'Renewed', 'Reviewed', 'Revoked', 'Triggered',
}
files['src/store/lua/main.lua'] = { globals = { 'KEYS' } }
files['src/store/lua/loader.lua'] = { globals = { 'require' } }

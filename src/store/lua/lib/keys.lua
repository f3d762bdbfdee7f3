-- Where each key stands among those of one operation, in the order of `KEY_KINDS` in layout.rs.
-- An operation declares only the first few, unless it asks for all.
return {
  BUCKET = 0,
  INDEX = 1,
  RECORD = 2,
  LOG = 3,
  ROLL = 4,
  LARGE = 5,
  HOLDERS = 6,
  LINE = 9,
  DONE = 12,
  ALL = 14,
}

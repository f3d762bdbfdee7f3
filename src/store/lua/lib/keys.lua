-- Where each key stands among those of one operation, in the order of `KEY_KINDS` in layout.rs.
-- An operation declares only the first few, unless it asks for all.
return {
  BUCKET = 0,
  INDEX = 1,
  RECORD = 2,
  LARGE = 3,
  HOLDERS = 4,
  LINE = 7,
  DONE = 10,
  ALL = 12,
}

-- Returns the first byte of the bucket's record, or 0.
return function(bucket)
  return bucket.record and string.byte(bucket.record) or 0
end

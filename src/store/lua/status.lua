-- ARGV[3] how long to publish changes of holders, or 0
-- Reply: status
watch(tonumber(ARGV[3]))
return commit(status())

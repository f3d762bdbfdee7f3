module leasehold/gocronlock

go 1.22

require (
	github.com/go-co-op/gocron/v2 v2.23.2
	leasehold v0.4.0
)

require (
	github.com/google/uuid v1.6.0 // indirect
	github.com/jonboulle/clockwork v0.5.0 // indirect
	github.com/robfig/cron/v3 v3.0.1 // indirect
)

replace leasehold => ../

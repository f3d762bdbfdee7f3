package gocronlock_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/go-co-op/gocron/v2"

	"leasehold"
	"leasehold/gocronlock"
	"leasehold/internal/testserver"
)

type run struct {
	host int
	at   time.Time
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func client(url string) *leasehold.Client {
	return must(leasehold.New(leasehold.Settings{URL: url}))
}

func schedule(t *testing.T, host int, runs chan run, option gocron.SchedulerOption) gocron.Scheduler {
	scheduler := must(gocron.NewScheduler(option))
	task := gocron.NewTask(func() { runs <- run{host, time.Now()} })
	must(scheduler.NewJob(gocron.CronJob("*/2 * * * * *", true), task, gocron.WithName("report")))
	scheduler.Start()
	t.Cleanup(func() { _ = scheduler.Shutdown() })
	return scheduler
}

func TestThreeSchedulersWithALockerRunEachOccasionOnce(t *testing.T) {
	t.Parallel()
	url, runs, seen := testserver.Start(t), make(chan run, 100), map[int64]bool{}
	for host := range 3 {
		schedule(t, host, runs, gocron.WithDistributedLocker(gocronlock.NewLocker(client(url), "jobs:", time.Second)))
	}
	for len(seen) < 3 {
		occasion := (<-runs).at.Unix() / 2
		if seen[occasion] {
			t.Fatal("an occasion ran twice")
		}
		seen[occasion] = true
	}
}

func TestOneSchedulerLeadsUntilItResigns(t *testing.T) {
	t.Parallel()
	url, runs := testserver.Start(t), make(chan run, 100)
	var electors [2]*gocronlock.Elector
	var schedulers [2]gocron.Scheduler
	for host := range electors {
		electors[host] = gocronlock.NewElector(client(url), "leader")
		schedulers[host] = schedule(t, host, runs, gocron.WithDistributedElector(electors[host]))
	}
	leader := (<-runs).host
	if (<-runs).host != leader {
		t.Fatal("both ran the job")
	}
	if err := errors.Join(schedulers[leader].Shutdown(), electors[leader].Resign()); err != nil {
		t.Fatal(err)
	}
	if (<-runs).host == leader {
		t.Fatal("the old leader ran the job")
	}
}

func TestAnOutageIsNotAHeldLock(t *testing.T) {
	t.Parallel()
	var gone string
	t.Run("a server that ends", func(t *testing.T) { gone = testserver.Start(t) })
	_, err := gocronlock.NewLocker(client(gone), "", 0).Lock(context.Background(), "report")
	if !errors.Is(err, leasehold.ErrUnavailable) {
		t.Fatal(err)
	}
}

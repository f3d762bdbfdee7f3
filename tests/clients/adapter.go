// The Go client, as tests/it/libraries/conformance.rs drives it.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"leasehold"
)

func toldToGo(ctx context.Context) bool {
	for ctx.Err() == nil {
		if _, err := os.Stat(os.Args[5]); err == nil {
			return true
		}
		time.Sleep(20 * time.Millisecond)
	}
	return false
}

func work(ctx context.Context, lease *leasehold.Lease) error {
	fmt.Println("holding", lease.Fence)
	if !toldToGo(ctx) {
		fmt.Println("lost")
	}
	return nil
}

func nothing(context.Context, *leasehold.Lease) error { return nil }

func times(count int, call func()) {
	var calls sync.WaitGroup
	for ; count > 0; count-- {
		calls.Add(1)
		go func() { defer calls.Done(); call() }()
	}
	calls.Wait()
}

func parallel(ctx context.Context, locks *leasehold.Client, name string, options leasehold.Options) error {
	var inside, most, ran atomic.Int32
	count := func(context.Context, *leasehold.Lease) error {
		if now := inside.Add(1); now > most.Load() {
			most.Store(now)
		}
		time.Sleep(10 * time.Millisecond)
		inside.Add(-1)
		ran.Add(1)
		return nil
	}
	times(4, func() { _ = locks.Lock(ctx, name, options, count) })
	defer func() { fmt.Println("most", most.Load(), "ran", ran.Load()) }()
	return locks.Lock(ctx, name, options, func(ctx context.Context, lease *leasehold.Lease) error {
		nested := func(ctx context.Context, _ *leasehold.Lease) error { return lease.Enter(ctx, count) }
		times(4, func() { _ = lease.Enter(ctx, nested) })
		inside.Add(1)
		times(2, func() { _ = locks.Lock(ctx, name, leasehold.Options{Wait: leasehold.Forever}, count) })
		return nil
	})
}

func outlast(ctx context.Context, locks *leasehold.Client, name string, options leasehold.Options) error {
	entered, end, ended := make(chan bool), make(chan bool), make(chan error)
	_ = locks.Lock(ctx, name, options, func(ctx context.Context, lease *leasehold.Lease) error {
		linger := func(ctx context.Context, _ *leasehold.Lease) error { close(entered); <-end; return ctx.Err() }
		go func() { ended <- lease.Enter(ctx, linger) }()
		<-entered
		return nil
	})
	status, _ := locks.Status(ctx, name)
	fmt.Println("held", status.Held)
	close(end)
	return <-ended
}

func many(locks *leasehold.Client, left int, options leasehold.Options) error {
	return locks.Lock(context.Background(), fmt.Sprint("many-", left), options, func(ctx context.Context, lease *leasehold.Lease) error {
		if left > 1 {
			return many(locks, left-1, options)
		}
		return work(ctx, lease)
	})
}

func crowd(locks *leasehold.Client, names []string, options leasehold.Options) {
	var next atomic.Int32
	failures := make([]error, len(names))
	times(len(names), func() {
		at := next.Add(1) - 1
		failures[at] = locks.Lock(context.Background(), names[at], leasehold.Options{TTL: options.TTL}, nothing)
	})
	fmt.Print("refused")
	for at, err := range failures {
		if err != nil {
			fmt.Print(" ", at, " ", strings.Replace(describe(err)[6:], "own", "other", 1))
		}
	}
	fmt.Println()
}

func describe(err error) string {
	kinds := map[error]string{
		nil: "ok", context.Canceled: "cancelled", leasehold.ErrHeld: "error Held", leasehold.ErrLost: "error Lost",
		leasehold.ErrUnavailable: "error Unavailable", leasehold.ErrNotAllowed: "error NotAllowed",
		leasehold.ErrPaused: "error Paused",
	}
	for kind, words := range kinds {
		if errors.Is(err, kind) {
			return words
		}
	}
	return "error own"
}

func act(locks *leasehold.Client, action string, names []string, options leasehold.Options) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	switch action {
	case "once", "fail":
		ran, err := locks.Once(ctx, names[0], "x", options, func(_ context.Context, run *leasehold.Lease) error {
			if fmt.Println("attempt", run.Attempt); action == "fail" {
				return errors.New("disk full")
			}
			return nil
		})
		if !ran {
			fmt.Println("skipped")
		}
		return err
	case "nest":
		return locks.Lock(ctx, names[0], options, func(inside context.Context, outer *leasehold.Lease) error {
			_ = outer.Enter(inside, func(_ context.Context, inner *leasehold.Lease) error {
				fmt.Println(map[bool]string{true: "same", false: "different"}[inner.Fence == outer.Fence])
				return nil
			})
			fmt.Println("stranger", describe(locks.Lock(inside, names[0], leasehold.Options{}, work))[6:])
			return work(inside, outer)
		})
	case "parallel":
		return parallel(ctx, locks, names[0], options)
	case "outlast":
		return outlast(ctx, locks, names[0], options)
	case "pool":
		options.Also, options.Or = nil, options.Also
		return locks.Lock(ctx, names[0], options, func(ctx context.Context, lease *leasehold.Lease) error {
			fmt.Println("took", lease.Name)
			lease.SetNote(strings.Repeat("é", 200))
			return work(ctx, lease)
		})
	case "see":
		var held *leasehold.Problem
		status, _ := locks.Status(ctx, names[0])
		err := locks.Lock(ctx, names[0], options, work)
		errors.As(err, &held)
		fmt.Println("status", status.Holders[0].Owner)
		fmt.Println(held.Name, held.Holders[0].Owner, strings.Contains(err.Error(), names[0]) && strings.Contains(err.Error(), "web-7"))
		return nil
	case "cycles":
		for n := 0; n < 100; n++ {
			if err := locks.Lock(ctx, names[0], options, nothing); err != nil {
				return err
			}
		}
		return nil
	case "crowd":
		crowd(locks, names, options)
		return nil
	case "many":
		count, _ := strconv.Atoi(names[0])
		return many(locks, count, options)
	case "busy":
		return locks.Lock(ctx, names[0], options, func(context.Context, *leasehold.Lease) error {
			times(1000, func() { time.Sleep(options.TTL * 3 / 2) })
			return nil
		})
	case "cancel":
		go func() { toldToGo(ctx); cancel() }()
	case "limit":
		options.Limit = 2
	}
	return locks.Lock(ctx, names[0], options, work)
}

func main() {
	locks, _ := leasehold.New()
	names := strings.Split(os.Args[2], ",")
	ttl, _ := time.ParseDuration(os.Args[3] + "ms")
	wait, _ := time.ParseDuration(os.Args[4] + "ms")
	fmt.Println(describe(act(locks, os.Args[1], names, leasehold.Options{Also: names[1:], TTL: ttl, Wait: wait})))
}

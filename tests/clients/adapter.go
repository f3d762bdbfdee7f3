// The Go client, as tests/it/libraries/conformance.rs drives it.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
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

func describe(err error) string {
	kinds := map[error]string{
		nil: "ok", context.Canceled: "cancelled", leasehold.ErrHeld: "error Held", leasehold.ErrLost: "error Lost",
		leasehold.ErrUnavailable: "error Unavailable", leasehold.ErrNotAllowed: "error NotAllowed",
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
			_ = locks.Lock(inside, names[0], leasehold.Options{}, func(_ context.Context, inner *leasehold.Lease) error {
				fmt.Println(map[bool]string{true: "same", false: "different"}[inner.Fence == outer.Fence])
				return nil
			})
			fmt.Println("stranger", describe(locks.Lock(ctx, names[0], leasehold.Options{}, work))[6:])
			return work(inside, outer)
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
	for runtime.NumGoroutine() > 1 {
		locks.Close()
		time.Sleep(20 * time.Millisecond)
	}
	fmt.Println("clean")
}

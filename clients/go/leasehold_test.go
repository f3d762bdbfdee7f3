package leasehold_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"leasehold"
	"leasehold/internal/testserver"
)

func nothing(context.Context, *leasehold.Lease) error { return nil }

func client(t *testing.T) *leasehold.Client {
	locks, err := leasehold.New(leasehold.Settings{URL: testserver.Start(t)})
	if err != nil {
		t.Fatal(err)
	}
	return locks
}

func TestASecondRequestIsAStrangerAndIsToldHowToEnter(t *testing.T) {
	locks, patient := client(t), leasehold.Options{Wait: leasehold.Forever}
	err := locks.Lock(context.Background(), "x", patient, func(ctx context.Context, lease *leasehold.Lease) error {
		err := locks.Lock(ctx, "x", patient, nothing)
		if !errors.Is(err, leasehold.ErrHeld) || !strings.Contains(err.Error(), "Lease.Enter") {
			t.Errorf("the second request gave %v", err)
		}
		return lease.Enter(ctx, func(ctx context.Context, inner *leasehold.Lease) error {
			return inner.Enter(ctx, nothing)
		})
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestOnceWithNoWaitGivesUpAtOnce(t *testing.T) {
	locks, ctx, atOnce := client(t), context.Background(), leasehold.Options{Wait: leasehold.NoWait}
	ran, err := locks.Once(ctx, "job", "1", atOnce, func(context.Context, *leasehold.Lease) error {
		if ran, err := locks.Once(ctx, "job", "1", atOnce, nothing); ran || !errors.Is(err, leasehold.ErrHeld) {
			t.Errorf("a rival gave %v and %v", ran, err)
		}
		return nil
	})
	again, later := locks.Once(ctx, "job", "1", atOnce, nothing)
	if !ran || again || err != nil || later != nil {
		t.Fatal(ran, err, again, later)
	}
}

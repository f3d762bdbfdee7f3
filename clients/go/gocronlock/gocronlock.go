// Package gocronlock gives gocron its Locker and its Elector.
//
// gocron skips a run on any error. An outage is leasehold.ErrUnavailable, and never
// leasehold.ErrHeld, so a listener for AfterLockError can tell them apart.
package gocronlock

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/go-co-op/gocron/v2"

	"leasehold"
)

// held is a lease that is renewed until Unlock.
type held struct {
	lease   *leasehold.Lease
	release func() error
}

func take(ctx context.Context, locks *leasehold.Client, name string, options leasehold.Options) (*held, error) {
	granted, over, ended := make(chan *leasehold.Lease), make(chan struct{}), make(chan error, 1)
	// gocron may end ctx while the job still runs, so that ends only the asking.
	go func() {
		ended <- locks.Lock(ctx, name, options, func(_ context.Context, lease *leasehold.Lease) error {
			granted <- lease
			<-over
			return nil
		})
	}()
	select {
	case lease := <-granted:
		return &held{lease, sync.OnceValue(func() error { close(over); return <-ended })}, nil
	case err := <-ended:
		return nil, err
	}
}

// Unlock returns leasehold.ErrLost if the lease ended before the job did.
func (h *held) Unlock(context.Context) error { return h.release() }

type locker struct {
	locks   *leasehold.Client
	prefix  string
	minHold time.Duration
}

// NewLocker locks each job under prefix and the job's name, and renews that while the job runs.
//
// The lock stays taken for minHold even after a quick job, so that a host whose timer is a little
// late does not run it again. Give more than the hosts' clocks differ, and less than the gap
// between two runs.
func NewLocker(locks *leasehold.Client, prefix string, minHold time.Duration) gocron.Locker {
	return locker{locks, prefix, minHold}
}

func (l locker) Lock(ctx context.Context, key string) (gocron.Lock, error) {
	asked := time.Now()
	lock, err := take(ctx, l.locks, l.prefix+key, leasehold.Options{MinHold: l.minHold})
	if err != nil {
		return nil, err
	} else if took := time.Since(asked); l.minHold > 0 && took > l.minHold {
		_ = lock.release()
		return nil, fmt.Errorf("%w: the grant took %v, so another host may have run %s", leasehold.ErrUnavailable, took, key)
	}
	return lock, nil
}

// Elector makes one scheduler the leader, until it resigns or loses its lease.
type Elector struct {
	locks *leasehold.Client
	name  string

	mutex   sync.Mutex
	leading *held
}

var _ gocron.Elector = (*Elector)(nil)

// NewElector elects among the schedulers that give the same name. A dead leader is replaced within 30 s.
func NewElector(locks *leasehold.Client, name string) *Elector {
	return &Elector{locks: locks, name: name}
}

// IsLeader takes the lead if nobody has it.
func (e *Elector) IsLeader(ctx context.Context) (err error) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if e.leading != nil {
		if e.leading.lease.Err() == nil {
			return nil
		}
		_ = e.leading.release()
	}
	e.leading, err = take(ctx, e.locks, e.name, leasehold.Options{})
	return err
}

// Resign lets another scheduler lead at once. Call it after the scheduler's Shutdown.
func (e *Elector) Resign() error {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	leading := e.leading
	if e.leading = nil; leading == nil {
		return nil
	}
	return leading.release()
}

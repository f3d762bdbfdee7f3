package leasehold

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"
)

// claim is one token's requests, and its deadline.
type claim struct {
	client  *Client
	token   string
	options Options
	// Once it is granted, those that it holds.
	names []string
	// A try may have left a lease or a place.
	mayHold bool
	// It closes when a request that was given up has ended.
	poll chan struct{}
	// It is called once, on a loss.
	onLoss func()

	mutex         sync.Mutex
	ttl           time.Duration
	deadline, due time.Time
	failures      int
	note          string
	isNoteChanged bool
	isLost        bool
}

type granted struct {
	Name     string
	Fence    int64
	Attempt  int
	TTLMs    int64 `json:"ttl_ms"`
	WaitedMs int64 `json:"waited_ms"`
	Leases   []granted
	Lost     []string
}

func asNote(text string, mostBytes int) string {
	if text = strings.ToValidUTF8(text, "?"); len(text) > mostBytes {
		return strings.ToValidUTF8(text[:mostBytes], "")
	}
	return text
}

func (c *claim) change(change func()) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	change()
}

func (c *claim) left() (left time.Duration) {
	c.change(func() { left = time.Until(c.deadline) })
	return left
}

func (c *claim) hasEnded() (isLost bool) {
	c.change(func() {
		c.isLost = c.isLost || time.Now().After(c.deadline)
		isLost = c.isLost
	})
	return isLost
}

func (c *claim) loss() error {
	return fmt.Errorf("%w: %s", ErrLost, strings.Join(c.names, ", "))
}

// extend needs the mutex. A loss is told a little before the lease's end.
func (c *claim) extend(ttlMs int64, since time.Time) {
	c.ttl, c.failures = time.Duration(ttlMs)*time.Millisecond, 0
	c.due, c.deadline = since.Add(c.ttl/4), since.Add(c.ttl-between(0, c.ttl/10, time.Second))
}

// ask lets its request go on when ctx ends, so that withdraw learns when that has ended too.
func (c *claim) ask(ctx context.Context, elapsed, longest time.Duration) (granted, error) {
	o, left := &c.options, c.options.Wait-elapsed
	wait := between(0, left, longest)
	body := terms{
		TTLMs: milliseconds(o.TTL), WaitMs: milliseconds(wait), Owner: c.client.owner, Note: o.Note, Limit: o.Limit,
		MinHoldMs: milliseconds(o.MinHold), Once: o.Once, RememberMs: milliseconds(o.Remember),
		Attempts: o.Attempts, RetryDelayMs: milliseconds(o.RetryDelay),
	}
	if o.Shared {
		body.Mode = "shared"
	}
	if o.Due > 0 {
		body.DueMs = milliseconds(between(time.Millisecond, o.Due-elapsed, o.Due))
	}
	if left > longest {
		body.KeepPlaceMs = 5000
	}
	var r *request
	if wait == 0 {
		r = c.startInBatch("acquire", body)
	} else {
		r = c.start("acquire", body, wait+replyTimeout)
	}
	select {
	case <-ctx.Done():
		c.poll, c.mayHold = r.ended, true
		return granted{}, ctx.Err()
	case <-r.ended:
		c.mayHold = c.mayHold || r.err == nil || left > longest || errors.Is(r.err, ErrUnavailable)
		return r.reply, r.err
	}
}

func (c *claim) acquire(ctx context.Context) (granted, error) {
	began, longest := time.Now(), poll
	// Most locks are free, so beside other requests the first try does not wait, and joins a batch.
	if c.client.batcher.isBusy() {
		longest = 0
	}
	for failures, persistUntil := 0, began; ctx.Err() == nil; longest = poll {
		sent := time.Now()
		reply, err := c.ask(ctx, sent.Sub(began), longest)
		if err == nil {
			c.extend(reply.TTLMs, sent.Add(time.Duration(reply.WaitedMs)*time.Millisecond))
			if c.left() > c.ttl/3 {
				return reply, nil
			}
			err = fmt.Errorf("%w: the reply took most of the lease", ErrUnavailable)
		}
		if errors.Is(err, ErrHeld) && c.options.Wait-sent.Sub(began) > longest {
			failures = 0
			continue
		}
		if failures++; failures == 1 {
			persistUntil = time.Now().Add(between(persistence, c.options.Wait-time.Since(began), Forever))
		}
		if err = c.client.backOff(ctx, err, failures, persistUntil); err != nil {
			return reply, err
		}
	}
	return granted{}, ctx.Err()
}

// release follows a success. A run is retried while its lease lasts, or it would run again.
func (c *claim) release() error {
	isRun, until := c.options.Once != "", time.Now().Add(c.left())
	if !isRun {
		until = time.Now().Add(between(0, c.left(), persistence))
	}
	for failures := 1; ; failures++ {
		body := terms{Outcome: "done"}
		c.change(func() { body.Note = c.note })
		reply, err := c.startInBatch("release", body).await()
		if len(reply.Lost) > 0 {
			err = c.loss()
		}
		// A try that went unanswered has probably released it.
		if err == nil || errors.Is(err, ErrLost) && failures > 1 {
			return nil
		}
		err = c.client.backOff(context.Background(), err, failures, until)
		if errors.Is(err, ErrUnavailable) && !isRun {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// withdraw gives up whatever the token holds, a place or a lease.
func (c *claim) withdraw(why error) {
	note := asNote(why.Error(), 200)
	c.change(func() {
		if own := asNote(c.note, 254-len(note)); own != "" {
			note = own + "; " + note
		}
	})
	giveUp := func() {
		for tried := 0; c.mayHold && tried < len(c.client.urls); tried++ {
			_, err := c.start("release", terms{Outcome: "failed", Note: note}, time.Second).await()
			if !errors.Is(err, ErrUnavailable) {
				return
			}
		}
	}
	if giveUp(); c.poll != nil {
		// The release may have reached a server before the request that it was to end.
		again, done := context.WithCancel(context.Background())
		go func() { <-c.poll; giveUp(); done() }()
		_ = sleep(again, time.Second)
	}
}

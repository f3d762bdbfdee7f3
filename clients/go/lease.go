package leasehold

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"time"
)

// Lease is the hold on one lock, or on several that were taken together.
type Lease struct {
	// Fence is that of the first name, and Fences has each name's.
	Fence  int64
	Fences map[string]int64
	// Attempt is 1 for the first grant of a once ID.
	Attempt int
	Token   string

	client  *Client
	names   []string
	options Options
	ttl     time.Duration

	mutex    sync.Mutex
	deadline time.Time
	note     string
	lost     bool
	ended    bool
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

// Err returns ErrLost if the lease can no longer be counted on, even if no timer has run yet.
func (l *Lease) Err() error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.lost = l.lost || time.Now().After(l.deadline); l.lost {
		return ErrLost
	}
	return nil
}

// SetNote changes what others see of a lease on one lock, with the next renewal or release.
func (l *Lease) SetNote(note string) {
	l.change(func() { l.note = note })
}

func (l *Lease) change(change func()) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	change()
}

func (l *Lease) left() (left time.Duration) {
	l.change(func() { left = time.Until(l.deadline) })
	return left
}

// post leaves out the fields that have zero values.
func (l *Lease) post(ctx context.Context, action string, body fields, timeout time.Duration) (reply granted, err error) {
	path := "/v1/locks/" + url.PathEscape(l.names[0])
	l.change(func() { body["token"], body["note"] = l.Token, l.note })
	if len(l.names) > 1 {
		path, body["names"], body["outcome"], body["keep_place_ms"] = "/v1/multi", l.names, "", 0
	}
	for name, value := range body {
		if length, ok := value.(time.Duration); ok {
			value, body[name] = int(length.Milliseconds()), length.Milliseconds()
		}
		if value == "" || value == 0 {
			delete(body, name)
		}
	}
	err = l.client.send(ctx, path+"/"+action, body, timeout, &reply)
	return reply, err
}

func (l *Lease) extend(reply granted, sent time.Time) {
	length := time.Duration(reply.WaitedMs+reply.TTLMs) * time.Millisecond
	l.change(func() { l.deadline = sent.Add(length - between(0, l.ttl/10, time.Second)) })
}

func (l *Lease) terms(wait, longest, elapsed time.Duration) fields {
	o := l.options
	body := fields{
		"ttl_ms": o.TTL, "wait_ms": wait, "owner": l.client.owner, "limit": o.Limit, "once": o.Once,
		"remember_ms": o.Remember, "attempts": o.Attempts, "retry_delay_ms": o.RetryDelay,
	}
	if o.Shared {
		body["mode"] = "shared"
	}
	if o.Due > 0 {
		body["due_ms"] = between(time.Millisecond, o.Due-elapsed, o.Due)
	}
	if wait == longest {
		body["keep_place_ms"] = 5000
	}
	return body
}

func (l *Lease) acquire(ctx context.Context) error {
	began, longest := time.Now(), poll
	if len(l.names) > 1 {
		longest = pollForSeveral
	}
	until := began.Add(l.options.Wait)
	for failures, persistUntil := 0, until; ; {
		sent := time.Now()
		wait := between(0, until.Sub(sent), longest)
		reply, err := l.post(ctx, "acquire", l.terms(wait, longest, sent.Sub(began)), wait+replyTimeout)
		if err == nil {
			l.ttl, l.Attempt = time.Duration(reply.TTLMs)*time.Millisecond, reply.Attempt
			if l.extend(reply, sent); l.left() > l.ttl/3 {
				if reply.Leases == nil {
					reply.Leases = []granted{reply}
				}
				for _, each := range reply.Leases {
					l.Fences[each.Name] = each.Fence
				}
				l.Fence = l.Fences[l.names[0]]
				return nil
			}
			err = fmt.Errorf("%w: the reply took most of the lease", ErrUnavailable)
		}
		if errors.Is(err, ErrHeld) && wait == longest {
			failures = 0
			continue
		}
		if failures++; failures == 1 {
			persistUntil = time.Now().Add(between(persistence, time.Until(until), Forever))
		}
		if err = l.client.backOff(ctx, err, failures, persistUntil); err != nil {
			return err
		}
	}
}

// keepAlive returns when the lease is lost or ctx ends. No try or pause outlasts the deadline.
func (l *Lease) keepAlive(ctx context.Context) {
	for failures := 0; l.Err() == nil; {
		rest := l.left() - l.ttl*65/100
		if failures > 0 && failures%len(l.client.urls) == 0 {
			rest = between(0, jitter(between(0, l.ttl/20, time.Second/2)), l.left())
		}
		if sleep(ctx, rest) != nil || l.Err() != nil {
			return
		}
		sent, timeout := time.Now(), between(0, between(0, l.ttl/5, replyTimeout), l.left())
		reply, err := l.post(ctx, "renew", fields{}, timeout)
		if failures++; errors.Is(err, ErrLost) {
			l.change(func() { l.lost = true })
		} else if err == nil && l.Err() == nil {
			l.extend(reply, sent)
			failures = 0
		}
	}
}

// release follows a success. A run is retried while its lease lasts, or it would run again.
func (l *Lease) release() error {
	ctx, isRun, until := context.Background(), l.options.Once != "", time.Now().Add(l.left())
	if !isRun {
		until = time.Now().Add(between(0, l.left(), persistence))
	}
	for failures := 1; ; failures++ {
		reply, err := l.post(ctx, "release", fields{"outcome": "done"}, replyTimeout)
		if len(reply.Lost) > 0 {
			err = ErrLost
		}
		// A try that went unanswered has probably released it.
		if err == nil || errors.Is(err, ErrLost) && failures > 1 {
			return nil
		}
		if err = l.client.backOff(ctx, err, failures, until); errors.Is(err, ErrUnavailable) && !isRun {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// withdraw gives up whatever the token holds, with one quick try on each server.
func (l *Lease) withdraw(why error) {
	note := ""
	if l.options.Once != "" {
		note = strings.ToValidUTF8(fmt.Sprintf("%.64s", why), "?")
	}
	l.SetNote(note)
	for range l.client.urls {
		_, err := l.post(context.Background(), "release", fields{"outcome": "failed"}, time.Second)
		if !errors.Is(err, ErrUnavailable) {
			return
		}
	}
}

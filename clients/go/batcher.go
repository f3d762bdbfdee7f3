package leasehold

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

const (
	// With so many requests in flight, further ones gather into a batch.
	mostInFlight = 3
	// A request that takes longer than this holds up no others.
	quick = 20 * time.Millisecond
	// After an outage each request goes alone for this long, so that none waits for a dead shard.
	aloneFor = 5 * time.Second
)

// batcher lets acquires that do not wait, and releases, share requests when there are many at once.
type batcher struct {
	client *Client

	mutex      sync.Mutex
	queue      []*request
	inFlight   int
	aloneUntil time.Time
}

type batchItem struct {
	Name    string `json:"name"`
	Acquire *terms `json:"acquire,omitempty"`
	Release *terms `json:"release,omitempty"`
}

type batchResult struct {
	Lease    *granted
	Released *struct{}
	Problem  *struct {
		Problem
		Status int
	}
}

// isBusy tells whether a request that is sent now is likely to share a batch.
func (b *batcher) isBusy() bool {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.inFlight > 1 && time.Now().After(b.aloneUntil)
}

// add queues one try. A request that finds few others in flight goes at once, by its own route.
func (b *batcher) add(r *request) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.queue = append(b.queue, r)
	b.dispatch()
}

// dispatch needs the mutex.
func (b *batcher) dispatch() {
	isAlone := time.Now().Before(b.aloneUntil)
	for len(b.queue) > 0 && (isAlone || b.inFlight < mostInFlight) {
		count, size := 1, b.queue[0].size()
		for ; !isAlone && count < len(b.queue) && count < mostLeases; count++ {
			if size += b.queue[count].size(); size > mostBytes {
				break
			}
		}
		b.inFlight++
		go b.fly(b.queue[:count])
		b.queue = b.queue[count:]
	}
}

func (b *batcher) fly(batch []*request) {
	makeRoom := func() {
		b.mutex.Lock()
		defer b.mutex.Unlock()
		b.inFlight--
		b.dispatch()
	}
	timer := time.AfterFunc(quick, makeRoom)
	if len(batch) == 1 {
		b.sendAlone(batch[0])
	} else {
		b.sendTogether(batch)
	}
	if timer.Stop() {
		makeRoom()
	}
}

func (b *batcher) sendAlone(r *request) {
	b.answer(r, b.client.send(context.Background(), r.name, r.path, &r.body, replyTimeout, &r.reply))
}

func (b *batcher) sendTogether(batch []*request) {
	items := make([]batchItem, len(batch))
	for at, r := range batch {
		if items[at].Name = r.name; r.action == "acquire" {
			items[at].Acquire = &r.body
		} else {
			items[at].Release = &r.body
		}
	}
	var reply struct{ Results []batchResult }
	server := b.client.current.Load()
	err := b.client.send(context.Background(), "a batch", "/v1/batch", fields{"requests": items}, replyTimeout, &reply)
	if err == nil && len(reply.Results) != len(batch) {
		err = fmt.Errorf("%w: the reply to a batch is not Leasehold's", ErrUnavailable)
	}
	for at, r := range batch {
		switch {
		case errors.Is(err, ErrUnavailable):
			b.answer(r, fmt.Errorf("%s: %w", r.name, err))
		case err != nil:
			// A batch that is refused has changed nothing, and each caller should get its own refusal.
			go b.sendAlone(r)
		default:
			failure := reply.Results[at].into(r)
			if errors.Is(failure, ErrUnavailable) {
				b.client.moveOn(server)
			}
			b.answer(r, failure)
		}
	}
}

func (result batchResult) into(r *request) error {
	switch {
	case result.Lease != nil:
		r.reply = *result.Lease
	case result.Problem != nil:
		problem := result.Problem.Problem
		problem.Status, problem.Name = result.Problem.Status, r.name
		return &problem
	case result.Released == nil:
		return fmt.Errorf("%w: %s: the reply is not Leasehold's", ErrUnavailable, r.name)
	}
	return nil
}

func (b *batcher) answer(r *request, err error) {
	if errors.Is(err, ErrUnavailable) {
		b.mutex.Lock()
		b.aloneUntil = time.Now().Add(aloneFor)
		b.mutex.Unlock()
	}
	r.end(err)
}

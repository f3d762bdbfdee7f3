package leasehold

import (
	"context"
	"errors"
	"sync"
	"time"
)

// Lease is the hold on one lock, or on several that were taken together.
type Lease struct {
	// Name is the first name, or with Or the one that was granted.
	Name string
	// Fence is that of Name, and Fences has each name's.
	Fence  int64
	Fences map[string]int64
	// Attempt is 1 for the first grant of a once ID.
	Attempt int
	Token   string

	claim *claim
	root  *hold

	mutex sync.Mutex
	open  map[*hold]context.CancelFunc
	// That of the outermost work.
	failure error
}

// hold is one piece of work inside a lease. Those that enter below it take turns.
type hold struct {
	parent *hold
	// Itself until it returns, and those below it, waiting or inside.
	count int
	turn  chan struct{}
}

func newHold(parent *hold) *hold {
	return &hold{parent: parent, count: 1, turn: make(chan struct{}, 1)}
}

func newLease(c *claim, reply granted) *Lease {
	l := &Lease{
		Fences: map[string]int64{}, Attempt: reply.Attempt, Token: c.token, claim: c, root: newHold(nil),
		open: map[*hold]context.CancelFunc{},
	}
	if reply.Leases == nil {
		reply.Leases, c.names = []granted{reply}, []string{reply.Name}
	}
	for _, each := range reply.Leases {
		l.Fences[each.Name] = each.Fence
	}
	l.Name, l.Fence = c.names[0], l.Fences[c.names[0]]
	c.onLoss = func() {
		l.change(func() {
			for _, cancel := range l.open {
				cancel()
			}
		})
	}
	c.client.renewer.add(c)
	return l
}

func (l *Lease) change(change func()) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	change()
}

// Err returns ErrLost if the lease can no longer be counted on, even if no timer has run yet.
func (l *Lease) Err() error {
	if l.claim.hasEnded() {
		return l.claim.loss()
	}
	return nil
}

// SetNote changes what others see. It reaches them soon, cut to 256 bytes.
func (l *Lease) SetNote(note string) {
	c, soon := l.claim, time.Now().Add(100*time.Millisecond)
	c.change(func() {
		if c.note, c.isNoteChanged = asNote(note, 256), true; soon.Before(c.due) {
			c.due = soon
		}
	})
	c.client.renewer.change(func() { c.client.renewer.lookBy(soon) })
}

// Enter runs more work under this lease, from any goroutine. The lease then lasts until that has
// returned too. Calls side by side take turns. To nest them, pass on the context that work is given.
func (l *Lease) Enter(ctx context.Context, work Work) error {
	parent, _ := ctx.Value(l).(*hold)
	l.change(func() {
		if parent == nil {
			parent = l.root
		}
		for parent != nil && parent.count == 0 {
			parent = parent.parent
		}
		if parent != nil {
			parent.count++
		}
	})
	if parent == nil {
		return l.claim.loss()
	}
	select {
	case parent.turn <- struct{}{}:
		return l.run(ctx, newHold(parent), work)
	case <-ctx.Done():
		if err := l.leave(parent); err != nil {
			return err
		}
		return ctx.Err()
	}
}

func (l *Lease) run(ctx context.Context, h *hold, work Work) (err error) {
	ctx, cancel := context.WithCancel(context.WithValue(ctx, l, h))
	for name := range l.Fences {
		ctx = context.WithValue(ctx, holding{l.claim.client, name}, l)
	}
	l.change(func() { l.open[h] = cancel })
	err = errors.New("panic")
	defer func() {
		if loss := l.Err(); loss != nil {
			err = loss
		}
		l.change(func() {
			if h == l.root {
				l.failure = err
			}
		})
		if ending := l.leave(h); err == nil {
			err = ending
		}
	}()
	if loss := l.Err(); loss != nil {
		return loss
	}
	return work(ctx, l)
}

// leave ends the lease for the last one out.
func (l *Lease) leave(h *hold) (err error) {
	l.change(func() {
		for ; h != nil; h = h.parent {
			if h.count--; h.count > 0 {
				return
			}
			l.open[h]()
			if delete(l.open, h); h.parent != nil {
				<-h.parent.turn
			}
		}
	})
	if h != nil {
		return nil
	}
	c := l.claim
	c.client.renewer.remove(c)
	defer c.change(func() { c.isLost = true })
	if l.failure != nil {
		c.withdraw(l.failure)
	} else if err = l.Err(); err != nil {
		c.withdraw(err)
	} else {
		err = c.release()
	}
	return err
}

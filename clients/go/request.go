package leasehold

import (
	"context"
	"time"
)

// terms is the body of an acquire or a release.
type terms struct {
	Token        string   `json:"token"`
	Names        []string `json:"names,omitempty"`
	TTLMs        int64    `json:"ttl_ms,omitempty"`
	WaitMs       int64    `json:"wait_ms,omitempty"`
	KeepPlaceMs  int64    `json:"keep_place_ms,omitempty"`
	Owner        string   `json:"owner,omitempty"`
	Note         string   `json:"note,omitempty"`
	Mode         string   `json:"mode,omitempty"`
	Limit        int      `json:"limit,omitempty"`
	MinHoldMs    int64    `json:"min_hold_ms,omitempty"`
	Once         string   `json:"once,omitempty"`
	RememberMs   int64    `json:"remember_ms,omitempty"`
	Attempts     int      `json:"attempts,omitempty"`
	RetryDelayMs int64    `json:"retry_delay_ms,omitempty"`
	DueMs        int64    `json:"due_ms,omitempty"`
	Outcome      string   `json:"outcome,omitempty"`
}

// milliseconds rounds up.
func milliseconds(length time.Duration) int64 {
	return (length + time.Millisecond - 1).Milliseconds()
}

// request is one try of an acquire or a release. Its reply and err are set before ended is closed.
type request struct {
	name, action, path string
	body               terms
	reply              granted
	err                error
	ended              chan struct{}
}

// size is about how many bytes the request adds to a batch.
func (r *request) size() int {
	return len(r.name) + len(r.body.Owner) + len(r.body.Note) + len(r.body.Once) + 130
}

func (r *request) end(err error) {
	r.err = err
	close(r.ended)
}

func (r *request) await() (granted, error) {
	<-r.ended
	return r.reply, r.err
}

// newRequest makes a request about the claim's locks.
func (c *claim) newRequest(action string, body terms) *request {
	path := lockPath(c.names[0])
	if body.Token = c.token; len(c.names) > 1 {
		if path, body.Names = "/v1/multi", c.names; len(c.options.Or) > 0 && action == "acquire" {
			path = "/v1/any"
		}
	}
	return &request{name: c.names[0], action: action, path: path + "/" + action, body: body, ended: make(chan struct{})}
}

// start sends a request by its own route, and does not wait for the reply.
func (c *claim) start(action string, body terms, timeout time.Duration) *request {
	r := c.newRequest(action, body)
	go func() { r.end(c.client.send(context.Background(), r.name, r.path, &r.body, timeout, &r.reply)) }()
	return r
}

// startInBatch sends an acquire that does not wait, or a release. It may share a request with others.
func (c *claim) startInBatch(action string, body terms) *request {
	if len(c.names) > 1 {
		return c.start(action, body, replyTimeout)
	}
	r := c.newRequest(action, body)
	c.client.batcher.add(r)
	return r
}

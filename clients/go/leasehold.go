// Package leasehold takes locks and runs run-once jobs through a Leasehold server.
package leasehold

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"
)

// Forever is a Wait that only the context ends.
const Forever = 100 * 365 * 24 * time.Hour

// Settings that are empty come from LEASEHOLD_URL, LEASEHOLD_API_KEY and LEASEHOLD_CA.
type Settings struct {
	// URL may list several servers, separated by commas.
	URL    string
	APIKey string
	// CA is a file of PEM certificates to trust.
	CA string
	// Owner is a label that others see. Default: host:pid.
	Owner string
}

// Options are the terms of a lease. The zero value takes a free lock exclusively.
type Options struct {
	// Also names further locks, which are taken all or none.
	Also []string
	// TTL bounds how long a dead holder blocks the lock. Default: 30 s.
	TTL  time.Duration
	Wait time.Duration
	// Shared leases coexist. With a Limit, at most so many do.
	Shared bool
	Limit  int
	Note   string

	Once                      string
	Attempts                  int
	Remember, RetryDelay, Due time.Duration
}

// Holder is a lease as others see it.
type Holder struct {
	Owner, Note, State string
	Fence              int64
}

// Work runs under a lease. Its context is cancelled when the lease is lost.
type Work func(ctx context.Context, lease *Lease) error

// Client can serve all of a program's goroutines.
type Client struct {
	urls       []string
	key, owner string
	http       *http.Client
	current    atomic.Int32
}

// A context carries its lease on each lock under this key.
type holding struct {
	client *Client
	name   string
}

func first(choices ...string) string {
	for _, choice := range choices {
		if choice = strings.TrimSpace(choice); choice != "" {
			return choice
		}
	}
	return ""
}

// New takes at most one Settings. It fails only if the CA cannot be read.
func New(settings ...Settings) (*Client, error) {
	given := append(settings, Settings{})[0]
	host, _ := os.Hostname()
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, IdleConnTimeout: time.Minute, MaxIdleConnsPerHost: 64}
	c := &Client{
		key:   first(given.APIKey, os.Getenv("LEASEHOLD_API_KEY")),
		owner: first(given.Owner, fmt.Sprint(host, ":", os.Getpid())),
		http:  &http.Client{Transport: transport},
	}
	urls := first(given.URL, os.Getenv("LEASEHOLD_URL"), "http://127.0.0.1:7420")
	for _, each := range strings.Split(strings.Trim(urls, ","), ",") {
		if each = strings.TrimRight(first(each), "/"); !strings.Contains(each, "://") {
			each = "http://" + each
		}
		c.urls = append(c.urls, each)
	}
	if file := first(given.CA, os.Getenv("LEASEHOLD_CA")); file != "" {
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		if pem, _ := os.ReadFile(file); !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("leasehold: %s is not a readable file of PEM certificates", file)
		}
	}
	return c, nil
}

// Close closes the connections that are idle.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// enclosing finds the lease in ctx that a request for these locks enters again.
func (c *Client) enclosing(ctx context.Context, names []string, options Options) (outer *Lease, err error) {
	within := 0
	for _, name := range names {
		lease, isHeld := ctx.Value(holding{c, name}).(*Lease)
		if isHeld {
			lease.change(func() { isHeld = !lease.ended })
		}
		if isHeld && (outer == nil || outer == lease) {
			outer, within = lease, within+1
		}
	}
	if outer == nil {
		return nil, nil
	}
	isWeaker := (outer.options.Shared || outer.options.Limit > 0) && !options.Shared && options.Limit == 0
	if isWeaker || within < len(names) || options.Once != "" && options.Once != outer.options.Once {
		return nil, fmt.Errorf("leasehold: this would wait for the caller's own lease on %q", outer.names)
	}
	return outer, outer.Err()
}

// Lock holds the lock while work runs, and renews it. A call with work's context enters it again.
// It returns ErrHeld if the wait runs out, ErrLost after a loss, and otherwise work's own error.
func (c *Client) Lock(ctx context.Context, name string, options Options, work Work) (err error) {
	names := append([]string{name}, options.Also...)
	outer, err := c.enclosing(ctx, names, options)
	if err != nil {
		return err
	} else if outer != nil {
		if err = work(ctx, outer); outer.Err() != nil {
			return ErrLost
		}
		return err
	}

	token := make([]byte, 16)
	if _, err = rand.Read(token); err != nil {
		return err
	}
	lease := &Lease{Token: hex.EncodeToString(token), Fences: map[string]int64{}, client: c, names: names, options: options, note: options.Note}
	err = errors.New("panic")
	defer func() {
		if err != nil {
			lease.withdraw(err)
		}
	}()
	if failure := lease.acquire(ctx); failure != nil {
		return failure
	}
	if failure := c.guard(ctx, lease, work); lease.Err() != nil {
		return ErrLost
	} else if failure != nil {
		return failure
	}
	return lease.release()
}

// guard renews until work returns, even if the caller's context ends first.
func (c *Client) guard(ctx context.Context, lease *Lease, work Work) error {
	ctx, cancel := context.WithCancel(ctx)
	renewing, stop := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		defer cancel()
		lease.keepAlive(renewing)
	}()
	defer func() {
		lease.change(func() { lease.ended = true })
		stop()
		<-stopped
	}()
	for _, name := range lease.names {
		ctx = context.WithValue(ctx, holding{c, name}, lease)
	}
	return work(ctx, lease)
}

// Once runs one occasion of a job. With no Wait it stands by for ever, to take the run over. An
// error or a panic fails the run. It returns false and no error if the occasion is done or
// cancelled, or the job is paused.
func (c *Client) Once(ctx context.Context, name, id string, options Options, work Work) (ran bool, err error) {
	if options.Once = id; id == "" {
		return false, errors.New("leasehold: the once ID is empty")
	} else if options.Wait == 0 {
		options.Wait = Forever
	}
	err = c.Lock(ctx, name, options, func(ctx context.Context, lease *Lease) error {
		ran = true
		return work(ctx, lease)
	})
	if !ran && (errors.Is(err, ErrAlreadyDone) || errors.Is(err, ErrPaused)) {
		return false, nil
	}
	return ran, err
}

// Follow tells of the lock's holder, or nil, now and after each change. It waits out any outage,
// and returns when ctx ends or a server refuses it.
func (c *Client) Follow(ctx context.Context, name string, changed func(leader *Holder)) error {
	for version, query, failures := "", "", 0; ; {
		var status struct {
			Version string
			Holders []Holder
		}
		if err := c.send(ctx, "/v1/locks/"+url.PathEscape(name)+query, nil, poll+replyTimeout, &status); err != nil {
			failures++
			if err = c.backOff(ctx, err, failures, time.Now().Add(Forever)); err != nil {
				return err
			}
		} else if status.Version != version {
			version = status.Version
			query = fmt.Sprintf("?wait_ms=%d&after=%s", poll.Milliseconds(), url.QueryEscape(version))
			if len(status.Holders) > 0 && status.Holders[0].State == "active" {
				changed(&status.Holders[0])
			} else {
				changed(nil)
			}
		}
	}
}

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

// NoWait is a Wait that gives up at once. It is for Once, where the zero value stands by.
const NoWait time.Duration = -1

// Settings that are empty come from LEASEHOLD_URL, LEASEHOLD_API_KEY or
// LEASEHOLD_API_KEY_FILE, and LEASEHOLD_CA.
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
	// Or names locks of which the first that is free is taken instead. Lease.Name says which.
	Or []string
	// TTL bounds how long a dead holder blocks the lock. Default: 30 s.
	TTL  time.Duration
	Wait time.Duration
	// Shared leases coexist. With a Limit, at most so many do.
	Shared bool
	Limit  int
	Note   string
	// MinHold keeps the lock taken until so long after the grant, if the work succeeds.
	MinHold time.Duration

	Once                      string
	Attempts                  int
	Remember, RetryDelay, Due time.Duration
}

// Holder is a lease as others see it.
type Holder struct {
	Owner, Note, State string
	Fence              int64
}

// Status is who holds a lock, and how many wait for it.
type Status struct {
	Name string
	Held bool
	// Holders has the first hundred, oldest grant first.
	Holders []Holder
	Waiting int
	Version string
}

// Work runs under a lease. Its context is cancelled when the lease is lost.
type Work func(ctx context.Context, lease *Lease) error

// Client can serve all of a program's goroutines.
type Client struct {
	urls           []string
	keyFile, owner string
	key            atomic.Value
	renewer        renewer
	batcher        batcher
	http           *http.Client
	current        atomic.Int32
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

// New takes at most one Settings. It fails only if the CA or the key's file cannot be read.
func New(settings ...Settings) (*Client, error) {
	given := append(settings, Settings{})[0]
	host, _ := os.Hostname()
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, IdleConnTimeout: 50 * time.Second, MaxIdleConnsPerHost: 100}
	// Over HTTP/2, one connection that dies in silence would take every request with it.
	transport.TLSNextProto = map[string]func(string, *tls.Conn) http.RoundTripper{}
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	c := &Client{
		owner: first(given.Owner, fmt.Sprint(host, ":", os.Getpid())),
		http:  &http.Client{Transport: transport, CheckRedirect: stay},
	}
	c.batcher.client = c
	c.renewer = renewer{client: c, claims: map[*claim]bool{}, busy: map[lane]bool{}}
	if c.key.Store(first(given.APIKey, os.Getenv("LEASEHOLD_API_KEY"))); c.currentKey() == "" {
		if c.keyFile = first(os.Getenv("LEASEHOLD_API_KEY_FILE")); c.keyFile != "" && c.currentKey() == "" {
			return nil, fmt.Errorf("leasehold: %s is not a readable file with a key", c.keyFile)
		}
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

// isUnderALease tells whether ctx carries a lease on one of these locks.
func (c *Client) isUnderALease(ctx context.Context, names []string) bool {
	for _, name := range names {
		if lease, ok := ctx.Value(holding{c, name}).(*Lease); ok && lease.Err() == nil {
			return true
		}
	}
	return false
}

func (o Options) isShared() bool { return o.Shared || o.Limit > 0 }

func distinct(lists ...[]string) (names []string) {
	seen := map[string]bool{}
	for _, list := range lists {
		for _, name := range list {
			if !seen[name] {
				names, seen[name] = append(names, name), true
			}
		}
	}
	return names
}

// Lock holds the lock while work runs, and renews it. To take it again, use Lease.Enter.
// It returns ErrHeld if the wait runs out, ErrLost after a loss, and otherwise work's own error.
func (c *Client) Lock(ctx context.Context, name string, options Options, work Work) error {
	if len(options.Also) > 0 && len(options.Or) > 0 {
		return errors.New("leasehold: give Also or Or, not both")
	}
	names, advice := distinct([]string{name}, options.Also, options.Or), ""
	if c.isUnderALease(ctx, names) && len(options.Or) == 0 {
		// If the work that holds the lock waits for this call, a wait with no end would never end.
		if advice = ". To run under the lease in this context, use Lease.Enter"; options.Wait >= Forever && !options.isShared() {
			options.Wait = 0
		}
	}
	token := make([]byte, 16)
	if _, err := rand.Read(token); err != nil {
		return err
	}
	claim := &claim{client: c, token: hex.EncodeToString(token), options: options, names: names, note: options.Note}
	reply, err := claim.acquire(ctx)
	if err == nil {
		lease := newLease(claim, reply)
		return lease.run(ctx, lease.root, work)
	} else if claim.withdraw(err); advice != "" && errors.Is(err, ErrHeld) {
		return fmt.Errorf("%w%s", err, advice)
	}
	return err
}

// Once runs one occasion of a job. With a Wait of zero it stands by for ever, to take the run over,
// and with NoWait it returns ErrHeld. An error or a panic fails the run. It returns false and no
// error if the occasion is done or cancelled, or the job is paused.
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

// Status tells who holds the lock now.
func (c *Client) Status(ctx context.Context, name string) (Status, error) {
	return c.look(ctx, name, "", persistence)
}

func (c *Client) look(ctx context.Context, name, query string, patience time.Duration) (status Status, err error) {
	for failures, until := 1, time.Now().Add(patience); ; failures++ {
		if err = c.send(ctx, name, lockPath(name)+query, nil, poll+replyTimeout, &status); err == nil {
			return status, nil
		} else if err = c.backOff(ctx, err, failures, until); err != nil {
			return Status{}, err
		}
	}
}

// Follow tells of the lock's holder, or nil, now and after each change. It waits out any outage,
// and returns when ctx ends or a server refuses it.
func (c *Client) Follow(ctx context.Context, name string, changed func(leader *Holder)) error {
	for version, query := "", ""; ; {
		status, err := c.look(ctx, name, query, Forever)
		if err != nil {
			return err
		} else if status.Version == version {
			continue
		}
		version = status.Version
		query = fmt.Sprintf("?wait_ms=%d&after=%s", poll.Milliseconds(), url.QueryEscape(version))
		if len(status.Holders) > 0 && status.Holders[0].State == "active" {
			changed(&status.Holders[0])
		} else {
			changed(nil)
		}
	}
}

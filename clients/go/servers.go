package leasehold

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"
)

const (
	poll         = 5 * time.Second
	replyTimeout = 5 * time.Second
	// An outage is retried for this long at least.
	persistence = 3 * time.Second
)

type fields map[string]any

func lockPath(name string) string { return "/v1/locks/" + url.PathEscape(name) }

// send makes one try, about this lock. If it goes unanswered, the next goes to the next server.
func (c *Client) send(ctx context.Context, name, path string, body any, timeout time.Duration, reply any) error {
	at := c.current.Load()
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := c.exchange(limited, c.urls[at]+path, body, reply)
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	if problem := new(Problem); errors.As(err, &problem) {
		problem.Name = first(problem.Name, name)
	} else if err != nil {
		err = fmt.Errorf("%w: %s: %v", ErrUnavailable, name, err)
	}
	if errors.Is(err, ErrUnavailable) {
		c.moveOn(at)
	}
	return err
}

// moveOn sends later requests to the server after this one.
func (c *Client) moveOn(from int32) {
	// The idle connections may be silent too, or lead to an address that the name has left.
	c.http.CloseIdleConnections()
	c.current.Store((from + 1) % int32(len(c.urls)))
}

func (c *Client) exchange(ctx context.Context, url string, body any, reply any) error {
	method, content := http.MethodGet, new(bytes.Buffer)
	if body != nil {
		method = http.MethodPost
		if err := json.NewEncoder(content).Encode(body); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, url, content)
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	if key := c.currentKey(); key != "" {
		request.Header.Set("Authorization", "Bearer "+key)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	} else if response.StatusCode == http.StatusOK {
		return json.Unmarshal(answer, reply)
	}
	problem := &Problem{Status: response.StatusCode}
	if json.Unmarshal(answer, problem) != nil || problem.Code == "" {
		return fmt.Errorf("the reply of %s (%s) is not Leasehold's", request.Host, response.Status)
	}
	return problem
}

// While the key's file is being replaced, the last key serves.
func (c *Client) currentKey() string {
	if c.keyFile != "" {
		text, _ := os.ReadFile(c.keyFile)
		if key := first(strings.TrimPrefix(string(text), "\ufeff")); key != "" {
			c.key.Store(key)
		}
	}
	return c.key.Load().(string)
}

// backOff returns nil if err is an outage worth another try. Every server gets one before a pause.
func (c *Client) backOff(ctx context.Context, err error, failures int, until time.Time) error {
	if !errors.Is(err, ErrUnavailable) || failures >= len(c.urls) && time.Now().After(until) {
		return err
	}
	if failures%len(c.urls) != 0 {
		return nil
	}
	return sleep(ctx, jitter(between(0, 50*time.Millisecond*time.Duration(failures), time.Second/2)))
}

func jitter(most time.Duration) time.Duration {
	return most/2 + time.Duration(rand.Int63n(int64(most/2)+1))
}

func between(least, length, most time.Duration) time.Duration {
	if length < least {
		return least
	}
	if length > most {
		return most
	}
	return length
}

func sleep(ctx context.Context, length time.Duration) error {
	timer := time.NewTimer(length)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

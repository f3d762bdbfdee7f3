// The benchmark's Go libraries, each with its defaults. measure/program.rs gives the orders.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
	etcd "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"leasehold"
)

// A cycle is one acquire, which would wait if it had to, and its release.
type cycle func(name string)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func connect(library, address string) (run cycle, hangUp func()) {
	ctx := context.Background()
	switch library {
	case "etcd":
		client, err := etcd.New(etcd.Config{Endpoints: []string{address}})
		check(err)
		session, err := concurrency.NewSession(client)
		check(err)
		return func(name string) {
			mutex := concurrency.NewMutex(session, name)
			check(mutex.Lock(ctx))
			check(mutex.Unlock(ctx))
		}, func() { check(session.Close()); check(client.Close()) }
	case "redsync":
		client := redis.NewClient(&redis.Options{Addr: address})
		locks := redsync.New(goredis.NewPool(client))
		return func(name string) {
			mutex := locks.NewMutex(name)
			check(mutex.Lock())
			_, err := mutex.Unlock()
			check(err)
		}, func() { check(client.Close()) }
	}
	locks, err := leasehold.New(leasehold.Settings{URL: address})
	check(err)
	options := leasehold.Options{Wait: 10 * time.Minute}
	if library == "leasehold-lasting" {
		options.TTL = 10 * time.Minute
	}
	nothing := func(context.Context, *leasehold.Lease) error { return nil }
	return func(name string) { check(locks.Lock(ctx, name, options, nothing)) }, locks.Close
}

// measure gives each goroutine a lock of its own, and returns the cycles a second.
func measure(run cycle, goroutines, seconds int) float64 {
	var stop atomic.Bool
	var count atomic.Int64
	var all sync.WaitGroup
	for number := range goroutines {
		all.Go(func() {
			for name := fmt.Sprint(os.Args[1], "-", number); !stop.Load(); count.Add(1) {
				run(name)
			}
		})
	}
	time.Sleep(time.Second)
	count.Store(0)
	began := time.Now()
	fmt.Println("begun")
	time.Sleep(time.Duration(seconds) * time.Second)
	rate := float64(count.Load()) / time.Since(began).Seconds()
	stop.Store(true)
	all.Wait()
	return rate
}

func main() {
	for {
		var address, locks string
		var goroutines, clients, seconds int
		if _, err := fmt.Scanln(&address, &locks, &goroutines, &clients, &seconds); err != nil {
			return
		} else if locks != "own" || clients != 1 {
			log.Fatal("this program measures only one client, with a lock for each goroutine")
		}
		run, hangUp := connect(os.Args[1], address)
		rate := measure(run, goroutines, seconds)
		hangUp()
		fmt.Println(rate)
	}
}

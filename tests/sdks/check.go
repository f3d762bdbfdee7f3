// Takes the generated Go client through a lease's life, and prints the fence.
package main

import (
	"context"
	"fmt"
	"net/http"
	"os"

	"example.com/sdk/leasehold"
)

func success[T any](value *T, _ *http.Response, err error) *T {
	if err != nil {
		panic(err)
	}
	return value
}

func refusal[T any](_ *T, _ *http.Response, err error) leasehold.Problem {
	return err.(*leasehold.GenericOpenAPIError).Model().(leasehold.Problem)
}

func expect[T comparable](actual, wanted T) {
	if actual != wanted {
		panic(fmt.Sprint(actual, " is not ", wanted))
	}
}

func main() {
	config, name := leasehold.NewConfiguration(), os.Args[3]
	config.Servers[0].URL = os.Args[1]
	ctx := context.WithValue(context.Background(), leasehold.ContextAccessToken, os.Args[2])
	client := leasehold.NewAPIClient(config)
	locks, jobs := client.LocksAPI, client.JobsAPI

	acquire := leasehold.NewAcquireRequest()
	acquire.SetTtlMs(60000)
	acquire.SetOnce("go")
	lease := success(locks.Acquire(ctx, name).AcquireRequest(*acquire).Execute())
	held := refusal(locks.Acquire(ctx, name).Execute())
	expect(held.Code, "held")
	expect(held.Holders[0].Fence, lease.Fence)

	renew, release := leasehold.NewRenewRequest(lease.Token), leasehold.NewReleaseRequest(lease.Token)
	release.SetOutcome("done")
	expect(success(locks.Renew(ctx, name).RenewRequest(*renew).Execute()).Fence, lease.Fence)
	expect(success(locks.Release(ctx, name).ReleaseRequest(*release).Execute()).Name, name)
	expect(refusal(locks.Renew(ctx, name).RenewRequest(*renew).Execute()).Code, "lease_lost")

	take := leasehold.NewAcquireAllRequest([]string{"b", "a"})
	both := success(locks.AcquireAll(ctx).AcquireAllRequest(*take).Execute())
	expect(both.Leases[0].Name, "a")
	give := leasehold.NewReleaseAllRequest([]string{"a", "c"}, both.Token)
	expect(success(locks.ReleaseAll(ctx).ReleaseAllRequest(*give).Execute()).Lost[0], "c")

	expect(success(jobs.ListJobs(ctx).Execute()).Jobs[0].GetLastRun().Fence, lease.Fence)
	expect(success(jobs.PauseJob(ctx, name).Execute()).State, "paused")
	expect(success(jobs.ListRuns(ctx, name).Execute()).Runs[0].Outcome, "done")
	fmt.Println(lease.Fence)
}

"""Takes the generated Python client through a lease's life, and prints the fence."""

import sys

from leasehold import ApiClient, ApiException, Configuration, JobsApi, LocksApi
from leasehold.models import (
    AcquireAllRequest,
    AcquireRequest,
    Problem,
    ReleaseAllRequest,
    ReleaseRequest,
    RenewRequest,
)

url, key, name = sys.argv[1:]
client = ApiClient(Configuration(host=url, access_token=key))
locks, jobs = LocksApi(client), JobsApi(client)


def refusal(call):
    try:
        call()
    except ApiException as error:
        assert isinstance(error.data, Problem), error
        return error.data
    raise AssertionError("the call was not refused")


lease = locks.acquire(name, AcquireRequest(ttl_ms=60000, owner="python", once="python"))
held = refusal(lambda: locks.acquire(name))
assert (held.code, held.holders[0].fence) == ("held", lease.fence)
assert locks.renew(name, RenewRequest(token=lease.token)).fence == lease.fence
try:
    ReleaseRequest(token=lease.token, outcome="finished")
    raise AssertionError("`outcome` takes any text")
except ValueError:
    pass
assert locks.release(name, ReleaseRequest(token=lease.token, outcome="done")).name == name
assert refusal(lambda: locks.renew(name, RenewRequest(token=lease.token))).code == "lease_lost"

both = locks.acquire_all(AcquireAllRequest(names=["b", "a"]))
assert [each.name for each in both.leases] == ["a", "b"]
assert locks.release_all(ReleaseAllRequest(names=["a", "c"], token=both.token)).lost == ["c"]

[job] = jobs.list_jobs().jobs
assert (job.last_run.fence, job.pause) == (lease.fence, None)
assert jobs.pause_job(name).pause.expires_at is None
assert jobs.list_runs(name).runs[0].outcome == "done"
print(lease.fence)

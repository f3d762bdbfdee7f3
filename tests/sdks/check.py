"""Takes the generated Python client through a lease's life, and prints the fence."""

import sys

from leasehold import ApiClient, ApiException, Configuration, LocksApi
from leasehold.models import AcquireRequest, Problem, ReleaseRequest, RenewRequest

url, key, name = sys.argv[1:]
locks = LocksApi(ApiClient(Configuration(host=url, access_token=key)))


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
assert locks.release(name, ReleaseRequest(token=lease.token, outcome="done")).name == name
assert refusal(lambda: locks.renew(name, RenewRequest(token=lease.token))).code == "lease_lost"
print(lease.fence)

"""Shortens valid waits, so that a held lock does not stall the run for an hour."""

import schemathesis


@schemathesis.hook
def before_call(context, case, kwargs):
    for fields in (case.body, case.query):
        try:
            if 20 < float(fields["wait_ms"]) <= 3_600_000:
                fields["wait_ms"] = 20
        except (KeyError, OverflowError, TypeError, ValueError):
            continue

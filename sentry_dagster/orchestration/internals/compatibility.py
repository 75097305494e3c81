"""The failure for a release of Dagster on which the guard's hooks no longer work.

Each hook that depends on Dagster's private behaviour checks that it had its effect. If it did not,
loading or the step fails with this error, because carrying on could run assets on held data.
"""

import dagster as dg


def incompatible(symptom: str) -> dg.Failure:
    """Build the error to raise. `symptom` says what Dagster did, as a clause."""
    return dg.Failure(
        f"The gate cannot be relied on with Dagster {dg.__version__}: {symptom}. Go back to the "
        "version of Dagster that last worked, or upgrade sentry-dagster, and please report this.",
        allow_retries=False,
    )

"""When a figure counts as trouble.

`top`, the advice and the dashboards read these. The chart's values.yaml repeats them as the
alerts' defaults, which users may change, and a test holds the two equal.
"""

RECENT_SECONDS = 600  # For how long a kill is news.

THRASH_BYTES_PER_SECOND = 1 << 20
STALL_RATIO = 0.05

HIGH_SWAP_RATIO = 0.5  # Of the entitlement.
HIGH_SWAP_BYTES = 16 << 20

NEAR_LIMIT_RATIO = 0.9  # The working set over the limit.

KILL_SOON_SECONDS = 600

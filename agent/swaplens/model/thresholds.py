"""When a figure counts as trouble.

`top`, the advice and the dashboards read these. The chart's values.yaml repeats them as the
alerts' defaults, which users may change, and a test holds the two equal.
"""

RECENT_SECONDS = 600  # For how long a kill is news.

# Thrashing is both at once. Where there is no PSI, the rate alone decides.
THRASH_BYTES_PER_SECOND = 1 << 20  # Read back from swap, or read again from files.
STALL_RATIO = 0.05  # Of the time, for memory or for I/O.
# A slow or busy swap device starves a container at a far lower rate. This too is both at once.
CRAWL_BYTES_PER_SECOND = 64 << 10
CRAWL_STALL_RATIO = 0.2  # For memory alone.

EPISODE_OPEN_SECONDS = 20  # Of harm, before it is an incident.
EPISODE_CALM_SECONDS = 60  # Without harm, before that has ended.
EPISODE_PAUSE_SECONDS = 120  # Between bursts of harm that add up, as in the alerts' rates.

EVICTION_HEADROOM_RATIO = 0.05  # Of the RAM. With less above the kubelet's threshold, one is near.
NODE_SHORT_RATIO = 0.05  # Of its RAM. With less available, a node is short of memory.
CULPRIT_GROWTH_RATIO = 0.02  # Of the node's RAM: the least growth that stands out.
CULPRIT_EXCESS_RATIO = 0.1  # Of the node's RAM: over its request, for one that has not grown.

VOLUME_FULL_RATIO = 0.9  # Of a memory-backed volume's size.
VOLUME_LIMIT_RATIO = 0.8  # Of the limit, for a demand of which such a volume is half or more.

HIGH_SWAP_RATIO = 0.5  # Of the entitlement.
HIGH_SWAP_BYTES = 16 << 20

NEAR_LIMIT_RATIO = 0.9  # The working set over the limit.
NEAR_LIMIT_STALL_RATIO = 0.01
NEAR_LIMIT_RATIO_WITHOUT_PSI = 0.95

KILL_SOON_SECONDS = 600
KILL_SOON_HEADROOM_RATIO = 0.1  # Of the limit.

NODE_SWAP_FREE_RATIO = 0.2  # Below this, a node's swap is low.
DISK_BUSY_RATIO = 0.9  # Of the time, for the disk that holds the swap.
GPU_FREE_RATIO = 0.05  # Below this, a shared GPU is nearly full.
SLOWED_FACTOR = 1.25  # An inference server's latency over what it was.

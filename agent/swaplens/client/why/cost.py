"""What an inference server's own figures were before an incident and during it.

The figures come from the raw scrapes. The recorded series average over 2 min, which would mix
the fast tokens around a short incident into it, and those far outnumber the slow ones.
"""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from msgspec import Struct

from swaplens.advise.history.prometheus import SampledSeries
from swaplens.client.why.window import Period
from swaplens.model.thresholds import SLOWED_FACTOR

EDGE_SECONDS = 20  # An incident's start and end are known to two of the agent's full passes.
BASELINE_SECONDS = 600

LatencyOf = Literal["token", "request"]
Load = Literal["steady", "rose", "piled_up", "unknown"]


class _Mean(NamedTuple):
    total: str
    count_of: str
    unit: float = 1  # In seconds.


def _histograms(*names: str) -> list[_Mean]:
    return [_Mean(f"{name}_sum", f"{name}_count") for name in names]


# As in the chart's inference-figures.yaml. The first name that a server has counts.
_TOKEN = (
    *_histograms(
        "vllm:inter_token_latency_seconds",
        "vllm:time_per_output_token_seconds",
        "sglang:inter_token_latency_seconds",
        "sglang:time_per_output_token_seconds",
        "tgi_request_mean_time_per_token_duration",
    ),
    _Mean("llamacpp:tokens_predicted_seconds_total", "llamacpp:tokens_predicted_total"),
)
_REQUEST = (_Mean("nv_inference_compute_infer_duration_us", "nv_inference_request_success", 1e-6),)
_TOKENS = (
    "vllm:generation_tokens_total",
    "sglang:generation_tokens_total",
    "tgi_request_generated_tokens_sum",
    "llamacpp:tokens_predicted_total",
    "nv_inference_request_success",
)
_REQUESTS = (
    *("vllm:num_requests_waiting", "vllm:num_requests_running"),
    *("sglang:num_queue_reqs", "sglang:num_running_reqs"),
    *("tgi_queue_size", "tgi_batch_current_size"),
    *("llamacpp:requests_deferred", "llamacpp:requests_processing"),
    "nv_inference_pending_request_count",
)
SERVER_METRICS = frozenset(
    (*(n for m in (*_TOKEN, *_REQUEST) for n in (m.total, m.count_of)), *_TOKENS, *_REQUESTS)
)
# Series that differ only in these repeat one another.
_REPEATING = {
    *("job", "service", "endpoint", "instance", "container", "node", "tp_rank", "pp_rank"),
    *("prometheus", "prometheus_replica", "replica"),
}


class Figures(Struct, frozen=True):
    """None is a figure that the server lacks, or that no scrape of the time gives."""

    latency_seconds: float | None = None
    per_second: float | None = None  # Tokens, or requests where latency is that of a request.
    requests: float | None = None  # Running and waiting.
    gpu_utilization_ratio: float | None = None


class Cost(Struct, frozen=True):
    before: Figures
    during: Figures
    latency_of: LatencyOf
    factor: float | None  # Latency during over latency before.
    load: Load
    server_pod: str
    unscraped_seconds: float  # Of the incident.

    @property
    def work_left(self) -> float | None:
        """Its share of the usual work, where that fell and the latency does not show it.

        A server that freezes reports only the latency of what it had finished by then.
        """
        was, became = self.before.per_second, self.during.per_second
        if not was or became is None or not self.factor:
            return None
        explained = SLOWED_FACTOR if self.factor < SLOWED_FACTOR else 2 * self.factor
        return became / was if became * explained < was else None


class _Step(NamedTuple):
    """What a counter gained between two scrapes."""

    start: float
    end: float
    gain: float


def compare(
    *,
    server: Sequence[SampledSeries],
    gpus: Sequence[SampledSeries],
    pod: str,
    began: float,
    incident: Period,
    others: Sequence[Period],
) -> Cost:
    """Of a long incident, `incident` is the end alone.

    `others` are the pod's earlier incidents, which must not count as its usual state.
    """
    calm = _calm_before(began, others, (*server, *gpus))
    inner = Period(incident.start + EDGE_SECONDS, incident.end - EDGE_SECONDS)
    before, during = _figures(server, gpus, calm), _figures(server, gpus, [inner])
    if during.per_second is None or (
        during.latency_seconds is None and incident.end - incident.start < 4 * EDGE_SECONDS
    ):  # Too short to spare its edges.
        during = _figures(server, gpus, [incident])
    was, became = before.latency_seconds, during.latency_seconds
    return Cost(
        before=before,
        during=during,
        latency_of="request" if _named(server, _REQUEST[0].total) else "token",
        factor=became / was if was and became else None,
        load=_load(before, during),
        server_pod=pod,
        unscraped_seconds=_unscraped(server, incident) if server else 0,
    )


def _calm_before(
    start: float, others: Sequence[Period], server: Sequence[SampledSeries]
) -> list[Period]:
    """The latest BASELINE_SECONDS that lie clear of every incident."""
    first = min((each.samples[0][0] for each in server if each.samples), default=start)
    calm, end, wanted = [], start - EDGE_SECONDS, float(BASELINE_SECONDS)
    for other in (*sorted(others, key=lambda p: -p.end), Period(first, first - EDGE_SECONDS)):
        if (begin := max(other.end + EDGE_SECONDS, end - wanted)) < end:
            calm.append(Period(begin, end))
            wanted -= end - begin
        end = min(end, other.start - EDGE_SECONDS)
    return calm


def _figures(
    server: Sequence[SampledSeries], gpus: Sequence[SampledSeries], periods: Sequence[Period]
) -> Figures:
    def rate(series: SampledSeries) -> float | None:
        steps = list(_steps(series, periods))
        return sum(s.gain for s in steps) / sum(s.end - s.start for s in steps) if steps else None

    def level(series: SampledSeries) -> float | None:
        values = [v for t, v in series.samples if any(p.start <= t <= p.end for p in periods)]
        return statistics.fmean(values) if values else None

    tokens = next(filter(None, (_named(server, name) for name in _TOKENS)), [])
    rates, requests = _distinct(tokens, rate), _distinct(_named(server, *_REQUESTS), level)
    busy = _distinct(gpus, level)
    latencies = (_latency(server, mean, periods) for mean in (*_TOKEN, *_REQUEST))
    return Figures(
        latency_seconds=next(filter(None, latencies), None),
        per_second=sum(rates) if rates else None,
        requests=sum(requests) if requests else None,
        gpu_utilization_ratio=statistics.fmean(busy) if busy else None,
    )


def _latency(
    server: Sequence[SampledSeries], mean: _Mean, periods: Sequence[Period]
) -> float | None:
    """What was typical of the time in which it worked, however many requests it had at once.

    In a plain mean, a few fast seconds at an edge would outweigh minutes of slow ones.
    """
    counts = {_identity(each, {"__name__"}): each for each in _named(server, mean.count_of)}
    busy = {time for each in _named(server, *_REQUESTS) for time, held in each.samples if held}
    spent: list[tuple[float, float]] = []  # A latency, and the time spent at it.
    for total in _named(server, mean.total):
        if count := counts.get(_identity(total, {"__name__"})):
            done = {(step.start, step.end): step.gain for step in _steps(count, periods)}
            unreported = 0.0  # A request that took minutes may show in one scrape.
            for step in _steps(total, periods):
                unreported += step.end - step.start
                if step.gain and (tokens := done.get((step.start, step.end))):
                    work = step.gain * mean.unit
                    spent.append((work / tokens, max(step.end - step.start, min(work, unreported))))
                if step.gain or step.end not in busy:
                    unreported = 0
    return _middle_third(spent) if spent else None


def _middle_third(spent: Sequence[tuple[float, float]]) -> float:
    """The mean latency of the middle third of the time. A median of a few scrapes would jump."""
    third = sum(time for _, time in spent) / 3
    total = passed = 0.0
    for latency, time in sorted(spent):
        total += latency * max(min(passed + time, 2 * third) - max(passed, third), 0)
        passed += time
    return total / third


def _steps(series: SampledSeries, periods: Sequence[Period]) -> Iterator[_Step]:
    for (start, was), (end, became) in pairwise(series.samples):
        if any(period.start <= start and end <= period.end for period in periods):
            yield _Step(start, end, became - was if became >= was else became)  # Or it restarted.


def _named(server: Sequence[SampledSeries], *names: str) -> list[SampledSeries]:
    return [series for series in server if series.labels.get("__name__") in names]


def _identity(series: SampledSeries, ignored: set[str]) -> frozenset[tuple[str, str]]:
    return frozenset(pair for pair in series.labels.items() if pair[0] not in ignored)


def _distinct(
    series: Sequence[SampledSeries], measure: Callable[[SampledSeries], float | None]
) -> list[float]:
    """One figure for each model, engine or GPU, however often it is scraped."""
    found = defaultdict(list)
    for each in series:
        if (value := measure(each)) is not None:
            found[_identity(each, _REPEATING)].append(value)
    return list(map(max, found.values()))


def _load(before: Figures, during: Figures) -> Load:
    """A slow server holds more requests at the same load. Only more work done proves a rise."""
    was, became = before.per_second, during.per_second
    if was is not None and became is not None and became > was * SLOWED_FACTOR:
        return "rose"
    if before.requests is None or during.requests is None:
        return "unknown"
    has_more = during.requests > max(before.requests * SLOWED_FACTOR, before.requests + 0.5)
    return "piled_up" if has_more else "steady"


def _unscraped(server: Sequence[SampledSeries], incident: Period) -> float:
    """The time in gaps of over two and a half usual intervals."""
    times = sorted({time for each in server for time, _ in each.samples})
    gaps = [b - a for each in server for (a, _), (b, _) in pairwise(each.samples)]
    longest = 2.5 * statistics.median(gaps or [60])
    inside = [
        incident.start,
        *(t for t in times if incident.start < t < incident.end),
        incident.end,
    ]
    return sum(b - a for a, b in pairwise(inside) if b - a > longest)

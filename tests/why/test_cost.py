"""Against a real Prometheus. Each server's true speed is set here, second by second."""

from itertools import accumulate

import pytest

from swaplens.client.why.cost import SERVER_METRICS
from tests.support.history import Series, prometheus
from tests.support.programs import REPOSITORY, free_port
from tests.support.why import NOW, as_log, incident, listed, said

SPAN, START, END = 1800, -400, -280
RUSH = -800, -620  # Three of the ten minutes before the incident.
FAST = 0.02  # Seconds a token.
LLAMA = "llamacpp:tokens_predicted_seconds_total", "llamacpp:tokens_predicted_total"
VLLM = "vllm:inter_token_latency_seconds_sum", "vllm:inter_token_latency_seconds_count"


class Scraped(Series):
    @property
    def labels(self):
        return self.own | self.target


def server(pod, slowdown, *, names=LLAMA, clients=lambda _: 1, tokens_a_request=32, **target):
    """Its counters move only when a request ends, as llama.cpp's do."""
    seconds, tokens, spent, made = [], [], 0, 0
    for now in range(-SPAN, 1):
        spent, made = spent + clients(now), made + clients(now) / (FAST * slowdown(now))
        has_ended = made >= tokens_a_request
        seconds.append(spent * has_ended)
        tokens.append(made * has_ended)
        spent, made = (0, 0) if has_ended else (spent, made)
    totals = dict(zip(names, (list(accumulate(each)) for each in (seconds, tokens)), strict=True))
    if names == VLLM:
        totals["vllm:generation_tokens_total"] = totals[names[1]]
    labels = {"namespace": "ai", "pod": pod}
    for name, total in totals.items():
        yield Scraped(name, labels, target, lambda now, total=total: total[now + SPAN])
    running = "vllm:num_requests_running" if names == VLLM else "llamacpp:requests_processing"
    yield Scraped(running, labels, target, clients)


def during(value, start=START, end=END):
    return lambda now: value if start <= now < end else 1


def gpu(pod, uuid, /, **target):
    own = {"namespace": "ai", "pod": pod, "container": "main", "gpu_uuid": uuid}
    yield Series("swaplens_container_gpu_memory_bytes", own, target, 1 << 30)
    busy = "swaplens_gpu_utilization_ratio"
    yield Series(busy, {"gpu_uuid": uuid}, target, lambda now: 0.9 / during(3)(now))


@pytest.fixture(scope="module", params=[15, 30])
def url(request, tmp_path_factory):
    def twice(now):
        return max(during(8)(now), during(8, -1100, -460)(now))

    def twice_as_slow_in_a_rush(now):
        return max(during(8)(now), during(2, *RUSH)(now))

    def two_rushes(value):
        return lambda now: max(during(value, *RUSH)(now), during(value, -300, -200)(now))

    def after_a_batch(now):
        return max(during(8)(now), during(2, -480, -450)(now))

    def idle_until_a_batch(now):
        return during(0, -840, -480)(now) * during(32, -480, -450)(now)

    def uneven(now):
        return max(during(2)(now), during(4, START + 60)(now))

    series = [
        *server("eightfold", during(8)),
        *server("hundredfold", during(100), tokens_a_request=8),
        *server("late-edges", during(8, START + 15, END - 15)),
        *server("again", twice),
        *server("rushed", twice_as_slow_in_a_rush, names=VLLM, clients=during(6, *RUSH)),
        *server("two-rushes", two_rushes(2), names=VLLM, clients=two_rushes(6)),
        *server("batch", after_a_batch, names=VLLM, clients=idle_until_a_batch),
        *server("slow-then-frozen", lambda now: during(1.3)(now) * during(1e9, START + 50)(now)),
        *server("freezing", during(1e9, START + 50)),
        *server("uneven", uneven, names=VLLM),
        *server("unharmed", during(1)),
        *server("frozen", during(1e9)),
        *server("always", lambda _: 8),
        *server("loaded", during(2), names=VLLM, clients=during(6), job="a"),
        *server("loaded", during(2), names=VLLM, clients=during(6), job="b"),
        *gpu("eightfold", "GPU-1", instance="a"),
        *gpu("loaded", "GPU-2", namespace="swaplens", pod="agent-1"),
    ]
    with prometheus(tmp_path_factory.mktemp("cost"), series, NOW, SPAN, request.param) as address:
        yield f"http://{address}"


def cost_of(pod, url, *earlier, start=START):
    log = as_log(*earlier, incident("swap_thrash", f"ai/{pod}", start, END))
    return listed(pod, "--prometheus", url, log=log)[-1]["cost"]


def told(pod, url, *flags):
    log = as_log(incident("swap_thrash", f"ai/{pod}", START, END))
    return said(pod, "--prometheus", url, *flags, log=log)


@pytest.mark.parametrize(
    ("pod", "factor"), [("eightfold", 8), ("hundredfold", 100), ("late-edges", 8), ("unharmed", 1)]
)
def test_the_factor_of_a_two_minute_incident_is_the_true_one(url, pod, factor):
    cost = cost_of(pod, url)
    assert cost["factor"] == pytest.approx(factor, rel=0.05)
    assert cost["before"]["latency_seconds"] == pytest.approx(FAST, rel=0.01)
    assert cost["load"] == "steady"


def test_an_earlier_incident_is_not_taken_for_the_usual_speed(url):
    earlier = incident("file_thrash", "ai/again", -1100, -460)
    assert cost_of("again", url, earlier)["factor"] == pytest.approx(8, rel=0.05)


@pytest.mark.parametrize("pod", ["rushed", "batch"])
def test_a_rush_before_the_incident_is_not_taken_for_the_usual_speed(url, pod):
    assert cost_of(pod, url)["factor"] == pytest.approx(8, rel=0.05)


def test_a_slowdown_of_two_halves_lies_between_them(url):
    assert cost_of("uneven", url)["factor"] == pytest.approx(3, rel=0.1)


def test_a_rush_on_both_sides_is_no_slowdown(url):
    log = as_log(incident("swap_thrash", "ai/two-rushes", -500, -50))
    (found,) = listed("two-rushes", "--prometheus", url, log=log)
    assert found["cost"]["factor"] == pytest.approx(1, rel=0.05)


@pytest.mark.parametrize(
    ("pod", "verdict", "cell"),
    [
        ("freezing", "about as fast or faster at times, but did", "% work"),
        ("slow-then-frozen", "1.3 times slower at times, but did", "1.3x?"),
        ("frozen", "finished no work", "0% work"),
        ("unharmed", "about as fast or faster:", "1.0x "),
    ],
)
def test_a_server_that_froze_does_not_read_as_well(url, pod, verdict, cell):
    assert verdict in told(pod, url)
    log = as_log(*(incident("swap_thrash", f"ai/{name}", START, END) for name in (pod, "absent")))
    assert cell in said("--prometheus", url, log=log)


def test_a_server_that_stopped_answering_scrapes_does_not_read_as_well(url):
    pods = "ai/unharmed", "ai/absent"
    log = as_log(*(incident("swap_thrash", pod, -100, 300) for pod in pods))  # Scrapes end at 0.
    assert "when it answered" in said("unharmed", "--prometheus", url, log=log)
    assert "1.0x?" in said("--prometheus", url, log=log)
    log = as_log(*(incident("swap_thrash", pod, 30, 300) for pod in pods))
    assert "no scrape" in said("--prometheus", url, log=log)


def test_load_is_told_and_a_server_scraped_twice_counts_once(url):
    cost = cost_of("loaded", url)
    assert (cost["before"]["per_second"], cost["during"]["per_second"]) == pytest.approx((50, 150))
    assert (cost["load"], cost["during"]["requests"]) == ("rose", 6)
    assert "Load rose too" in told("loaded", url)


@pytest.mark.parametrize("pod", ["eightfold", "loaded"])
def test_the_gpu_is_found_under_plain_and_exported_labels(url, pod):
    assert "GPU 30% busy, was 90%" in told(pod, url)


def test_it_claims_no_factor_that_it_did_not_see(url):
    assert "ran 8.0 times slower: latency 160 ms a token, was 20 ms" in told("eightfold", url)
    assert "finished no work, with requests in it" in told("frozen", url)
    assert cost_of("always", url, start=-SPAN)["factor"] is None
    assert "no inference server's figures" in told("absent", url)
    assert "no inference server's figures" in told("eightfold", url, "--match", "cluster=other")


def test_a_prometheus_that_is_down_costs_only_the_cost():
    text = told("eightfold", f"http://127.0.0.1:{free_port()}")
    assert "Swap thrashing in ai/eightfold/main" in text
    assert "Cost Not known:" in text


def test_it_reads_the_metrics_that_the_rules_read():
    rules = (REPOSITORY / "manifests/chart/rules/inference-figures.yaml").read_text()
    assert [name for name in SERVER_METRICS if f'"{name}"' not in rules] == []


def test_an_incident_too_long_to_read_whole_keeps_its_calm_before(url, monkeypatch):
    monkeypatch.setattr("swaplens.client.why.scrapes._LONGEST_SECONDS", 300)
    log = as_log(incident("swap_thrash", "ai/again", -1100, -460))
    (found,) = listed("again", "--prometheus", url, log=log)
    assert found["cost"]["factor"] == pytest.approx(8, rel=0.05)

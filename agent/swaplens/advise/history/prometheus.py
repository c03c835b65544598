"""Instant queries to the HTTP API of Prometheus, or of a server that speaks it."""

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from math import isfinite
from typing import NamedTuple
from urllib.parse import urlencode

import msgspec

from swaplens.advise.progress import Progress, unseen
from swaplens.errors import SwaplensError
from swaplens.net.address import parse_address
from swaplens.net.http import HttpClient, Reply, Request
from swaplens.net.tls import ClientTls

CONNECTIONS = 4
TIMEOUT = 130  # Prometheus itself gives up after 120 s.
LARGEST_ANSWER = 256 << 20


class QueryRow(NamedTuple):
    labels: dict[str, str]
    value: float


class SampledSeries(NamedTuple):
    labels: dict[str, str]
    samples: list[tuple[float, float]]  # Times and values, oldest first.


# {"status": "success", "data": {"result": [{"metric": {"pod": "a"}, "value": [1790000000, "1"]}]}}
# {"status": "error", "error": "too many samples"}, or from Google {"error": {"message": "..."}}
class _Row(msgspec.Struct):
    metric: dict[str, str]
    value: tuple[float, str] = (0, "NaN")
    values: list[tuple[float, str]] = []  # For a range of samples.


class _Data(msgspec.Struct):
    result: list[_Row] | None = None


class _Fault(msgspec.Struct):
    message: str = ""


class _Answer(msgspec.Struct, rename="camel"):
    data: _Data | None = None
    error: str | _Fault | None = None
    warnings: list[str] | None = None  # How Thanos and Mimir mark a partial answer.
    is_partial: bool = False  # How VictoriaMetrics does.


class Prometheus:
    def __init__(
        self, url: str, *, headers: dict[str, str], tls: ClientTls, progress: Progress = unseen
    ) -> None:
        if not (address := parse_address(url)):
            raise SwaplensError("--prometheus takes a URL such as http://localhost:9090")
        self._http = HttpClient(address, tls=tls, connections=CONNECTIONS)
        self._headers = headers | {"Content-Type": "application/x-www-form-urlencoded"}
        self._progress = progress
        # Without this, VictoriaMetrics moves a query within 30 s of now back in time. A
        # subquery then loses its last step, with any kill or thrash in it.
        self._hints = {"nocache": 1}
        self.url = self._http.url

    def query(self, promql: str, time: float) -> list[QueryRow]:
        return [QueryRow(row.metric, float(row.value[1])) for row in self._ask(promql, time)]

    def query_all(self, queries: Iterable[tuple[str, float]]) -> Iterator[list[QueryRow]]:
        """The answers in order, to queries that each come with their time."""
        pool = ThreadPoolExecutor(CONNECTIONS)
        try:
            answers = pool.map(lambda query: self.query(*query), queries)
            yield from self._progress(answers, "Reading history", "queries")
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def sample_times(self, selector: str, time: float) -> list[list[float]]:
        """When each series of a range selector was scraped."""
        return [[at for at, _ in row.values] for row in self._ask(selector, time)]

    def samples(self, selector: str, time: float, timeout: float) -> list[SampledSeries]:
        """The scrapes of a range selector, without those that are no finite number."""
        return [
            SampledSeries(row.metric, [(t, float(v)) for t, v in row.values if isfinite(float(v))])
            for row in self._ask(selector, time, timeout)
        ]

    def _ask(self, promql: str, time: float, timeout: float = TIMEOUT) -> list[_Row]:
        fields, hints = {"query": promql, "time": time}, self._hints
        response, body = self._post(fields | hints, timeout)
        if hints and response.status == 400:  # Google refuses fields that it does not know.
            if b"nocache" in body:
                self._hints = {}
            response, body = self._post(fields, timeout)
        try:
            answer = msgspec.json.decode(body, type=_Answer)
        except msgspec.DecodeError:
            answer = _Answer()
        error = answer.error.message if isinstance(answer.error, _Fault) else answer.error
        if error or answer.data is None or response.status != 200:
            cause = error or _explain(response)
            raise SwaplensError(f"{self.url} answered {response.status}: {cause}")
        # Warnings that begin so are about the query, not the data.
        gaps = [text for text in answer.warnings or () if not text.startswith("PromQL ")]
        if gaps or answer.is_partial:
            cause = gaps[0] if gaps else "some of its storage nodes did not answer"
            raise SwaplensError(f"{self.url} gave only part of the history: {cause}")
        return answer.data.result or []

    def _post(self, fields: Mapping[str, object], timeout: float) -> tuple[Reply, bytes]:
        form = urlencode(fields).encode()
        request = Request("/api/v1/query", body=form, headers=self._headers, timeout=timeout)
        with self._http.send(request) as response:
            return response, response.read(LARGEST_ANSWER)


def _explain(response: Reply) -> str:
    if response.status in (401, 403):
        return "check --bearer-token-file and --tenant"
    if response.redirect:
        return f"it redirects to {response.redirect}; credentials are not sent on"
    return "not a query result; the URL is the part before /api/v1/query"

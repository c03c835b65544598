"""The agent under test: in this process on a clock of the test's, or as the real command."""

import json
import subprocess
import urllib.request
from contextlib import contextmanager

from prometheus_client.parser import text_string_to_metric_families

from swaplens.api.exposition import Exposition
from swaplens.api.incidents import incident_page_json
from swaplens.collector import Step
from swaplens.health import Vitals
from swaplens.host.live import LiveHost
from swaplens.kube.pods_file import PodsFile
from swaplens.model.journal import Journal
from swaplens.model.oom.stored import decode_incident
from swaplens.model.readings import Moment
from swaplens.sampling.collectors import Inputs
from swaplens.sampling.sampler import Sampler
from swaplens.store.database import IncidentStore
from tests.support.programs import SWAPLENS, eventually, free_port, running


class Scrape:
    """A metrics page, read by prometheus-client's parser. Names leave out `swaplens_`."""

    def __init__(self, text):
        self.text = text
        self.samples = [s for f in text_string_to_metric_families(text) for s in f.samples]
        series = [(sample.name, *sample.labels.items()) for sample in self.samples]
        assert len(series) == len(set(series)), "a label set appears twice"

    def series(self, name, **labels):
        return [
            sample
            for sample in self.samples
            if sample.name in (name, f"swaplens_{name}") and labels.items() <= sample.labels.items()
        ]

    def value(self, name, **labels):
        """The value of the one series that matches, or None."""
        found = self.series(name, **labels)
        assert len(found) <= 1, found
        return found[0].value if found else None

    def total(self, name, **labels):
        return sum(sample.value for sample in self.series(name, **labels))

    def by(self, label, name, **labels):
        return {sample.labels[label]: sample.value for sample in self.series(name, **labels)}


def store_in(folder):
    return IncidentStore(Vitals().sink("store"), folder)


class Stepper(Journal):
    """A sampler on real files that steps only when told to."""

    def __init__(self, node, pods_file=True, store=None, journal=None, **inputs):
        self.host = LiveHost(node.root)
        pods = PodsFile(node.pods_file, None) if pods_file else None
        if store:
            store.open()
        self.news, self.other_news = [], []
        self._store = store
        self._exposition = Exposition()
        self.now = Moment(node.clock(), 0.0)
        node.clock = lambda: self.now.wall
        self.sampler = Sampler(Inputs(self.host, pods, node.name, **inputs), journal or self)
        self.tick(step=0)

    def close(self):
        self.host.close()

    def recall(self, collector):
        return self._store and self._store.recall(collector)

    def record(self, collector, kept, news):
        if collector == "kills":
            self.news += [decode_incident(each.entry.json) for each in news]
        else:
            self.other_news += news
        if self._store:
            self._store.save(collector, kept)
            self._store.write()

    def note(self, collector, kept):
        if self._store:
            self._store.save(collector, kept, is_urgent=False)

    def step(self, seconds, is_tick=False):
        self.now = Moment(self.now.wall + seconds, self.now.steady + seconds)
        self.published = self.sampler.step(Step(self.now, is_tick))

    def tick(self, count=1, step=1.0):
        """Let whole seconds pass, each with the wake-ups that a kill in it would cause."""
        for _ in range(count):
            self.step(step, is_tick=True)
            while not self.sampler.is_settled:
                self.step(0.2)
        return self

    @property
    def scrape(self):
        return Scrape(self._exposition.render(self.published).decode())

    @property
    def incidents(self):
        return [json.loads(entry.json) for entry in self.published.incidents]

    @property
    def page(self):
        return json.loads(incident_page_json(self.published, None))


class Served:
    def __init__(self, process, url, folder):
        self.process, self.url, self._folder = process, url, folder

    def get(self, path, **options):
        with urllib.request.urlopen(self.url + path, timeout=30, **options) as response:
            return response.read().decode()

    @property
    def scrape(self):
        return Scrape(self.get("/metrics"))

    @property
    def incidents(self):
        return json.loads(self.get("/api/v1/oom"))

    @property
    def stdout(self):
        return (self._folder / "stdout").read_text()

    @property
    def stderr(self):
        return (self._folder / "stderr").read_text()


@contextmanager
def serving(folder, *flags, command="serve", wait=True, program=SWAPLENS, **options):
    """The real command on a free port, with what it prints kept in `folder`."""
    address = f"127.0.0.1:{free_port()}"
    folder.mkdir(exist_ok=True)
    with (
        open(folder / "stdout", "w") as stdout,
        open(folder / "stderr", "w") as stderr,
        running(
            [*program, command, "--listen", address, *flags],
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            **options,
        ) as process,
    ):
        agent = Served(process, f"http://{address}", folder)
        if wait:
            eventually(lambda: process.poll() is not None or agent.get("/readyz"))
            assert process.poll() is None, agent.stderr
        yield agent

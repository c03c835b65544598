import os

from prometheus_client import ProcessCollector

from swaplens.own_process import OwnProcess


def values(collector):
    return {s.name: s.value for family in collector.collect() for s in family.samples}


def test_later_values_are_those_that_the_library_gives():
    own, library = OwnProcess(registry=None), ProcessCollector(registry=None)
    first = values(own)
    ballast, descriptors = b"x" * (32 << 20), [os.dup(1) for _ in range(50)]
    ours, theirs = values(own), values(library)
    for descriptor in descriptors:
        os.close(descriptor)
    assert ours.keys() == theirs.keys()
    assert ours["process_open_fds"] >= first["process_open_fds"] + 40
    for name, value in theirs.items():
        leeway = len(ballast) / 4 if name.endswith("_bytes") else 5
        assert abs(ours[name] - value) <= leeway, name

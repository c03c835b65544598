"""The OOM model by itself, on evidence written out by hand."""

import math

import pytest

from swaplens.model.identity.layout import Layout, lineage
from swaplens.model.identity.pods import ContainerSpec
from swaplens.model.journal import Entry, pack, surplus
from swaplens.model.oom.advice import advice_for
from swaplens.model.oom.incident import Incident, MakeUp
from swaplens.model.oom.ledger import Count, Kill, Ledger
from swaplens.model.oom.limit_hits import LimitHits
from swaplens.model.oom.naming import name_new_kills
from swaplens.model.oom.reconciler import Ended, Reconciler
from swaplens.model.oom.report import KilledProcess, Report
from swaplens.model.oom.tally import Tally
from swaplens.model.oom.verdict import Scene, boundary_of, swap_verdict
from swaplens.model.readings import Events

GIB = 1 << 30
POD, RUN = "/kubepods/podA", "a" * 64
CONTAINER = f"{POD}/{RUN}"


def counters(path, kills, groups=0):
    """As the kernel shows them at `path` and above, parents first."""
    return {step: Events(kills, groups) for step in reversed(list(lineage(path)))}


def report(sequence=1, **fields):
    return Report(sequence, 1.0, KilledProcess("python3", 7, GIB), False, **fields)


def test_a_counter_makes_kills_only_when_two_looks_agree():
    reconciler = Reconciler(Ledger("boot"))
    assert (reconciler.look(0, [], counters(CONTAINER, 1)), reconciler.is_settled) == ([], False)
    assert reconciler.look(0.2, [], counters(CONTAINER, 5, 1)) == []
    (kill,) = reconciler.look(0.4, [], counters(CONTAINER, 5, 1))
    assert (kill.path, kill.booked, reconciler.is_settled) == (CONTAINER, Count(5, 1), True)


@pytest.mark.parametrize(
    ("first", "then", "is_approximate"), [((1, 0), (3, 1), True), ((2, 1), (5, 1), False)]
)
def test_a_group_kill_just_after_a_single_one_is_not_called_exact(first, then, is_approximate):
    reconciler = Reconciler(Ledger("boot"))
    for look, counts in enumerate([(0, 0), (0, 0), first, first, then, then]):
        reconciler.look(look * 0.2, [], counters(CONTAINER, *counts))
    (kill,) = reconciler.ledger.kills
    assert (kill.booked, kill.approximate) == (then, is_approximate)


def test_three_witnesses_tell_of_one_kill():
    reconciler = Reconciler(Ledger("boot"))
    for now in (100, 100.2):
        reconciler.look(now, [], counters(POD, 1))
    reconciler.look(101, [report(path=CONTAINER, time=99)], counters(POD, 1))
    reconciler.look(102, [], counters(POD, 1), [Ended(RUN, CONTAINER, 100)])
    (kill,) = reconciler.ledger.kills
    assert (kill.path, kill.time, kill.ended, kill.report.victim.pid) == (CONTAINER, 99, RUN, 7)


@pytest.mark.parametrize(("ended_at", "kills"), [(10, 1), (90, 0)])
def test_a_status_adds_a_kill_only_if_the_counters_cannot_have_shown_it(ended_at, kills):
    reconciler = Reconciler(Ledger("boot"), boot_time=50)
    assert (
        len(reconciler.look(100, [], counters(POD, 0), [Ended(RUN, CONTAINER, ended_at)])) == kills
    )


def test_moving_a_booking_leaves_the_ancestors_as_they_were():
    ledger = Ledger("boot")
    kill = ledger.add(POD, 0)
    ledger.book(kill, POD, Count(3, 1))
    ledger.book(kill, CONTAINER, Count(3, 1))
    assert ledger.bookings == dict.fromkeys(["", "/kubepods", POD, CONTAINER], Count(3, 1))


def test_a_cgroup_that_counts_from_0_again_repeats_no_id():
    ledger = Ledger("boot")
    for _ in range(3):
        ledger.bookings.clear()
        ledger.book(ledger.add(CONTAINER, 0), CONTAINER, Count(1))
        name_new_kills(ledger, counters(CONTAINER, 1), taken=())
    assert len({kill.id for kill in ledger.kills}) == 3


def test_a_kill_that_gets_better_known_counts_once_on_each_series():
    tally, counted_on = Tally(), None
    for known in ({}, {"pod_uid": "A"}, *[{"pod_uid": "A", "container": "c"}] * 2):
        counted_on = tally.add(Incident("k", **known), counted_on, now=0)
    assert tally.node == {"unknown": 1}
    assert (tally.pods["A"].total, tally.pods["A"].containers) == (1, {"c": 1})


@pytest.mark.parametrize(("at", "domain"), [(CONTAINER, "container"), (POD, "pod"), (None, "node")])
def test_the_limit_that_was_hit_is_the_one_whose_own_counter_rose(at, domain):
    paths, hits = ["/kubepods", POD, CONTAINER], LimitHits()
    hits.follow(0, dict.fromkeys(paths, Events(0, 0, oom=0, own_oom=0)))
    above = list(lineage(at or ""))
    hits.follow(1, {p: Events(1, 0, oom=int(p in above), own_oom=int(p == at)) for p in paths})
    kill = Kill(CONTAINER, seen=1, booked_at=CONTAINER, booked=Count(1))
    assert hits.domain(kill, Layout(), is_fresh=True) == domain


@pytest.mark.parametrize(
    ("domain", "own", "pod", "boundary"),
    [
        ("pod", GIB, GIB, "container"),
        ("pod", GIB, 2 * GIB, "pod"),
        ("container", None, GIB, "pod"),
        ("below", GIB, 2 * GIB, "unknown"),
        ("pods", GIB, GIB, "allocatable"),
    ],
)
def test_boundaries(domain, own, pod, boundary):
    assert boundary_of(domain, ContainerSpec("c", limit=own), own, pod) == boundary


@pytest.mark.parametrize(
    ("entitled", "held", "free", "verdict"),
    [
        (0, (0, 0), GIB, "none"),
        (1000, (900, 900), GIB, "exhausted"),
        (1000, (0, 1000), GIB, "unknown"),
        (1000, (899, 899), GIB, "unused"),
        (math.inf, (5, 5), 0, "device_full"),
    ],
)
def test_swap_verdicts(entitled, held, free, verdict):
    scene = Scene(node_swap_total=2 * GIB)
    assert swap_verdict(entitled, held, report(node_swap_free=free), scene) == verdict


@pytest.mark.parametrize("swap", ["none", "exhausted", "device_full", "unused", "unknown"])
def test_at_swappiness_0_no_advice_offers_swap_alone(swap):
    def advice(boundary):
        return advice_for(Incident("k", boundary=boundary, swap=swap, swappiness=0), "guaranteed")

    assert "raise vm.swappiness" in advice("container")
    assert "swappiness" not in advice("node")


@pytest.mark.parametrize(
    ("anon", "file", "shmem", "kernel", "is_most", "names_volume"),
    [
        (300, 700, 700, 0, True, True),
        (600, 400, 400, 0, False, True),
        (3, 4, 4, 993, False, False),  # Slab.
        (10, 990, 20, 0, False, False),  # A locked model.
    ],
)
def test_shared_memory_is_blamed_only_for_its_share(
    anon, file, shmem, kernel, is_most, names_volume
):
    memory = MakeUp(anon, file, shmem, kernel, None)
    advice = advice_for(Incident("k", memory=memory, memory_volumes=("shm",)), None)
    assert ("Most of" in advice, "pod must be deleted" in advice) == (is_most, names_volume)


def test_among_small_owners_the_oldest_incident_goes_first():
    def entries(owners):
        return [Entry(f"{o}{n}", "oom_kill", o, n, n, pack(b"")) for n, o in enumerate(owners)]

    assert surplus(entries("abbb"), 3) == ["a0"]
    assert surplus(entries("a" + "b" * 13), 10) == ["b1", "b2", "b3", "a0"]

from hypothesis import given
from hypothesis import strategies as st

from swaplens.model.identity.layout import Layout, is_within, lineage

NAMES = st.one_of(
    st.sampled_from(
        [
            *("kubepods", "kubepods.slice", "burstable", "kubepods-burstable.slice", "other"),
            *("podab-cd", "kubepods-podab_cd.slice", "a" * 64, f"crio-{'b' * 64}.scope"),
            *("system.slice", "kubelet.slice", "kubelet.service", "docker"),
        ]
    ),
    st.text(min_size=1, max_size=12).filter(lambda name: "/" not in name),
)
PATHS = st.lists(NAMES, min_size=1, max_size=7).map(lambda names: "/" + "/".join(names))


def layout_of(paths):
    folders = sorted({step for path in paths for step in lineage(path)})
    return Layout((folder, serial) for serial, folder in enumerate(folders))


@given(st.lists(PATHS, max_size=6), PATHS)
def test_any_path_lies_in_the_cgroup_that_is_found_for_it(existing, path):
    found = layout_of(existing).locate(path)
    assert is_within(path, found.path)
    assert bool(found.pod_uid) <= (found.kind in ("pod", "container"))


@given(st.lists(PATHS, max_size=8))
def test_units_have_distinct_names_and_overlap_neither_each_other_nor_all_pods(paths):
    layout = layout_of(paths)
    units = layout.of_kind("unit")
    assert len({"other", *(unit.unit for unit in units)}) == len(units) + 1
    for unit in units:
        others = [*layout.pod_roots, *(other.path for other in units if other is not unit)]
        assert not any(is_within(other, unit.path) for other in others)

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kubernetes.utils import parse_quantity

from swaplens.model.quantity import parse_bytes


@given(st.from_regex(r"\+?[0-9]{1,4}(\.[0-9]{0,3})?([KMGTP]i|[mkMGTP]|[eE][0-9])?", fullmatch=True))
def test_it_agrees_with_the_kubernetes_client(text):
    assert parse_bytes(text) == math.ceil(parse_quantity(text))


@pytest.mark.parametrize("text", ["", "1GB", "1 Gi", "Gi", "1ki", "1e", "0x10", "1e999", "NaN"])
def test_what_is_no_quantity_is_refused(text):
    with pytest.raises(ValueError, match="is not a quantity"):
        parse_bytes(text)

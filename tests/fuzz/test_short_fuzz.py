from contextlib import closing
from itertools import islice
from random import Random

import pytest

from tests.fuzz.targets import INPUTS_PER_WORLD, TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_damaged_input_is_refused_without_a_crash(name, caplog):
    with closing(TARGETS[name](Random(0))) as inputs:
        assert len(list(islice(inputs, INPUTS_PER_WORLD + 1))) == INPUTS_PER_WORLD + 1
    assert "after a commit" not in caplog.text

from collections import Counter

import pytest

from tests.network.chaos import Outcome, Soak


@pytest.mark.netns
def test_every_send_that_returned_arrives_exactly_once(lab, nodes):
    outcome = Soak(lab, nodes, seed=1).run(messages=500, kills=6, loss=20)
    assert outcome.faults() == {}
    assert len(outcome.returned) >= 500
    assert outcome.partitions > 0


def test_the_verdict_notices_each_kind_of_fault():
    outcome = Outcome(
        returned={"once", "missing", "twice"},
        cut_off={"unsure", "unsure and absent"},
        arrived=Counter(["once", "twice", "twice", "unsure", "invented"]),
    )
    assert outcome.faults() == {
        "lost": ["missing"],
        "doubled": ["twice"],
        "never sent": ["invented"],
    }

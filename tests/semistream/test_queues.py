from types import SimpleNamespace

import numpy as np
import pytest

from streamlab.harness.meters import Budget
from streamlab.kernels.spans import Spans
from streamlab.semistream.join import Front, Output, Run
from streamlab.semistream.queues import Queues, Sizes
from streamlab.storage.pages import Format
from streamlab.storage.rows import Rows, Shape


@pytest.mark.parametrize("widths", [[8], [12], [0, 4, 20, 150]])
def test_a_queue_lists_all_its_keys_whatever_the_order_of_its_chunks(widths):
    random, shape = np.random.default_rng(0), Shape()
    shape.add(np.array(widths))
    relation = SimpleNamespace(form=Format(4096, 8, False))
    problem = SimpleNamespace(tuples=shape, budget_bytes=4000, left=False, relation=relation)
    stream = SimpleNamespace(retire=lambda count: None)
    job = SimpleNamespace(
        problem=problem, budget=Budget(20_000), output=Output.allocate(), stream=stream, front=Front()
    )
    queues = Queues(job, Sizes.of(problem, 1, 1), np.array([2**63 - 1]))
    for _ in range(300):  # each round frees its chunks in reverse
        keys = random.integers(1000, size=random.integers(1, 17))
        assert queues.admit(Rows(keys, Spans.of([bytes(int(random.choice(widths))) for _ in keys]))) == len(keys)
        queue = queues.detach(0)
        assert queues.few_keys(queue, 16).tolist() == keys.tolist()
        assert not list(queues.meet(queue, Run(np.zeros(4096, np.uint8), True, True)))
        queues.reclaim()

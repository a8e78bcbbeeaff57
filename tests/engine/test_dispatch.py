"""The dispatcher and its batches, on tasks that do next to nothing."""

import operator
import os
import pickle
import socket
import time
from functools import partial

import dask
import pytest
from distributed import Client
from hypothesis import given, settings
from hypothesis import strategies as st

from milpipe.engine.clusters.connect import local_cluster
from milpipe.engine.clusters.workers import worker_specs
from milpipe.engine.execution import batches, dispatch
from milpipe.engine.execution.capacity import Demand
from milpipe.engine.graph import Failure, Graph, Task


def dispatched(address, tasks, folder):
    """Return each task's result, the batches that were sent, and the most that were under way at once."""
    sent, under_way, results = [], [], {}

    class Recording(dispatch.Dispatcher):
        def _submit(self, batch):
            super()._submit(batch)
            sent.append(batch.tasks)
            under_way.append(len(self._running))

    with Client(address, set_as_default=False) as client:
        dispatcher = Recording(client, tasks, Demand(0, ""), folder, folder)
        while not dispatcher.done:
            for task, result in dispatcher.poll():
                assert task not in results
                results[task] = result
    return [results[task] for task in tasks], sent, max(under_way)


def squares(count, seconds=0.02):
    return [Task("kernels", partial(pow, number, 2), seconds) for number in range(count)]


def test_short_tasks_travel_in_batches_and_each_gets_its_own_inputs(cluster, tmp_path):
    first = squares(1000)
    second = [Task("evaluate", operator.neg, 0.02, [task]) for task in first]
    results, sent, _ = dispatched(cluster, first + second, tmp_path)
    assert results == [number**2 for number in range(1000)] + [-(number**2) for number in range(1000)]
    assert len(sent) < 200 and sum(map(len, sent)) == 2000


def test_long_tasks_travel_alone_and_only_a_window_of_them(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(dispatch, "_SPARE_BATCHES", 2)
    _, sent, most = dispatched(cluster, squares(100, seconds=3.0), tmp_path)
    assert (len(sent), most) == (100, 2 + 2 * dispatch._BATCHES_PER_THREAD)


def test_a_batch_that_takes_longer_than_estimated_hands_the_rest_back(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "_READY_SHARES", 1)
    monkeypatch.setattr(dispatch, "longest_batch", lambda n_threads: 0.0)
    tasks = [Task("kernels", partial(os.mkdir, tmp_path / str(number)), 0.02) for number in range(12)]
    results, sent, _ = dispatched(cluster, tasks, tmp_path)
    assert results == [None] * 12  # a second mkdir would fail
    assert len(sent[0]) > 1 and sorted(tasks.index(batch[0]) for batch in sent) == list(range(12))


class CannotBeUnpickled:
    def __call__(self):
        pass

    def __reduce__(self):
        return pickle.loads, (b"no pickle",)


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (partial(operator.truediv, 1, 0), "ZeroDivisionError"),
        (CannotBeUnpickled(), "UnpicklingError"),
        (partial(os._exit, 1), "The worker died"),
    ],
    ids=["raises", "cannot be unpickled", "kills its worker"],
)
def test_a_task_that_fails_spares_the_others_of_its_batch(cluster, tmp_path, call, error):
    tasks = squares(200)
    tasks[3] = Task("kernels", call, 0.02)
    results, sent, _ = dispatched(cluster, tasks, tmp_path)
    assert tasks[3] in sent[0][1:-1]
    failure = results.pop(3)
    assert isinstance(failure, Failure) and error in failure.error
    assert results == [number**2 for number in range(200) if number != 3]


@pytest.mark.parametrize("keeps_its_port", [False, True])
def test_one_worker_outlives_time_limits_however_slowly_it_restarts(tmp_path, monkeypatch, keeps_its_port):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1] if keeps_its_port else 0
    monkeypatch.setattr("milpipe.engine.clusters.connect.worker_specs", partial(worker_specs, worker_port=port))
    stuck = [Task("evaluate", partial(time.sleep, 1000), 1.0, time_limit=0.1) for _ in range(2)]
    with dask.config.set({"distributed.deploy.lost-worker-timeout": "1ms"}), local_cluster(1) as started:
        results, _, _ = dispatched(started(), stuck + squares(3), tmp_path)
    assert results == [Failure("TimeLimit: not done within 0.1 s")] * 2 + [0, 1, 4]


ALONE_OR_NOT = [{}, {}, {"unbatched": True}, {"time_limit": 5.0}]


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.floats(0.01, 3), st.booleans(), st.sampled_from(ALONE_OR_NOT)), max_size=40), st.floats(0, 10)
)
def test_batches_keep_the_order_and_their_limits(drawn, seconds):
    tasks = [Task("kernels", print, cost, gpu=gpu, **options) for cost, gpu, options in drawn]
    graph, taken = Graph(tasks), []
    while graph.peek():
        batch = batches.take_batch(graph, seconds)
        taken += batch.tasks
        if len(batch.tasks) > 1:
            assert batch.seconds <= seconds + 1e-9
            assert not any(task.unbatched or task.time_limit for task in batch.tasks)
            assert len({task.gpu for task in batch.tasks}) == 1
    assert taken == sorted(tasks, key=lambda task: -task.seconds)
    assert graph.ready_seconds == pytest.approx(0, abs=1e-9)


def test_batches_grow_with_the_cluster_but_shrink_towards_the_end():
    assert batches.batch_seconds(1e6, 0, 0) == 0
    assert [batches.batch_seconds(1e6, 0, n_threads) for n_threads in (2, 100, 1000)] == [2, 10, 15]
    assert batches.batch_seconds(2000, 0, 1000) == batches.batch_seconds(1, 7999, 1000) == 0.5

from types import SimpleNamespace

import numba

from milpipe import timing


def test_the_clock_stands_still_while_numba_compiles(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: clock.now))

    def slow_to_compile():
        raise NotImplementedError

    @numba.extending.overload(slow_to_compile)
    def _():
        clock.now += 60
        return lambda: 1

    began = timing.working_seconds()
    assert numba.njit(lambda: slow_to_compile())() == 1
    clock.now += 2
    assert clock.now > 60 and round(timing.working_seconds() - began, 6) == 2

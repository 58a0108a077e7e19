"""Timing, and the lines that the benchmarks print."""

import time
import tracemalloc


def timed(work, repeats=5):
    """The shortest of several runs, in seconds, and the result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def peak_bytes(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def row(name, ratio, detail, at_least=None, at_most=None):
    target, met = "", ""
    if at_least is not None:
        target, met = f"≥ {at_least:g}", "met" if ratio >= at_least else "MISSED"
    if at_most is not None:
        target, met = f"≤ {at_most:g}", "met" if ratio <= at_most else "MISSED"
    print(f"{name:<58}{ratio:>8.2f}  {target:<7}{met:<8}{detail}", flush=True)


def seconds(*times):
    return " / ".join(f"{t:.3g} s" if t >= 1 else f"{1000 * t:.3g} ms" for t in times)

"""The coverage of confidence intervals: python -m benchmarks.coverage"""

import warnings

import numpy as np

import costtogo as ctg

RUN_COUNT = 1000
DISCOUNT = 0.9
FEATURES = [[1, -1], [1, 0], [1, 1]]
CASES = [
    (ctg.LSTD, 300),
    (ctg.LSTD, 1000),
    (ctg.LSTD, 2000),
    (ctg.LSTD, 20_000),
    (ctg.TD, 20_000),
    (ctg.ZapQ, 20_000),
]


def print_coverage() -> None:
    """Measure the 95% intervals on a ring of three states that mixes slowly."""
    cycle = ctg.FiniteMDP(0.98 * np.eye(3) + 0.02 * np.roll(np.eye(3), 1, axis=1), [1, 0, 2])
    expected = ctg.project(cycle, FEATURES, discount=DISCOUNT).theta
    for method_class, step_count in CASES:
        result = ctg.fit(
            method_class(FEATURES, discount=DISCOUNT), cycle.simulator(), step_count, RUN_COUNT, rng=0
        )
        with warnings.catch_warnings(action="ignore"):
            low, high = result.interval()
        coverage = ((low < expected) & (expected < high)).mean()
        print(
            f"{method_class.__name__}, {step_count:,} steps: covers {coverage:.1%}; {np.isinf(low).mean():.0%} infinite"
        )


if __name__ == "__main__":
    print_coverage()

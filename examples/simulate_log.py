"""Write the log of a SIMULATED heater: two thermal masses, a noisy sensor and one outlier."""

import sys

import numpy as np

SAMPLE_TIME = 2.0
ROOM_TEMPERATURE = 21.0

rng = np.random.default_rng(0)
heater = np.repeat(rng.choice([30.0, 70.0], size=100), 8)
element = block = 25.0  # degrees above the room
rows = []
for step, power in enumerate(heater):
    rows.append([SAMPLE_TIME * step, power, ROOM_TEMPERATURE + block + rng.normal(scale=0.05)])
    block += 0.05 * (element - block) + rng.normal(scale=0.03)
    element += 0.2 * (0.5 * power - element)
rows[400][2] = 85.0
header = "# Simulated data, not a measurement\ntime (s),heater (%),temperature (degC)"
np.savetxt(sys.argv[1], rows, fmt="%.3f", delimiter=",", header=header, comments="")

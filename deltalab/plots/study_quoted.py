"""Figures quoted for the method on another model, of 128 samples and unknown layers.

They are for a Cortex-M4 at 80 MHz in Unicorn 2.1.4, and were not made with deltalab.
"""

FULL_RECOMPUTE = 7_453_884  # cycles for one window
CMSIS_NN = 2_556_548
DELTA_PER_SAMPLE = 93_598
RING_BYTES = 10 * 1024  # about
LABEL = "quoted, another model"

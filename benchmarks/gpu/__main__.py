"""Check and time the GPU path. Each call takes under nine minutes, and the next goes on where it stopped.

The steps:
  machine      versions and precision
  learner/*    each learner on a tiny ViT against the CPU, and whether it repeats
  compile      how long ViT-B/16 takes to compile, and how far its features move
  identity/*   whether MVP and DAP repeat on the compiled ViT-B/16
  speed/*      a paper-scale run: the plain way, alone, in cohorts of 8 and 32, non-deterministic and uncompiled.
               Each is projected from 30 updates and 2,000 test images
  profile      an update of MVP, by kernel
  row/*        MVP, DAP and SinglePrompt on CIFAR-100 with five seeds, beside the published means
  whole/*      a whole run on random data, to check the projection

A learner passes if its first mean loss is within 0.5% of the CPU's in fp32, or 2% in 16 bits, which on a CPU move it
by at most 0.2%. One with no loss is judged by accuracy.

The rows keep their results and checkpoints in --store. The other steps keep random images and weights in CLSWEEP_CACHE.
The output (format 1) has each step's status, figures, hardware, time and peak memory, even after a hang or a crash.

It exits with 0 when all is well, 1 if a step failed, 2 for a wrong argument, and 3 while steps are left.
"""

import sys

from benchmarks.gpu.command import main

if __name__ == "__main__":
    sys.exit(main(__doc__))

"""Every Python process that a test starts runs this first. Collecting garbage less often shortens its imports."""

import gc

gc.set_threshold(100_000)

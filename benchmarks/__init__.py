"""Quality and speed benchmarks. With `--write`, each module rewrites its table in docs/."""

import os

# Use one BLAS thread, as the CLI does. This must run before numpy is imported.
for library in ("OPENBLAS", "OMP", "MKL"):
    os.environ.setdefault(f"{library}_NUM_THREADS", "1")

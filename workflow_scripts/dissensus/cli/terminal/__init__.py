"""`dissensus run`: starts Snakemake, and shows its progress in place of the scheduler's output."""

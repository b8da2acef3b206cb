# dissensus run --profile slurm
# docs/cluster.md says how to name an account and a partition, and how to change what a job asks for.
executor: slurm
jobs: 50  # in the queue at once
local-cores: 1  # on the login node, which only downloads and joins tables
retries: 2  # each with twice the memory and time
latency-wait: 60  # for a file to show on a shared file system
show-failed-logs: true

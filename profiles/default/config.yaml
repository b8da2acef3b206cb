# Snakemake applies this to every run of the workflow. Flags on the command line win.
cores: all
rerun-incomplete: true
keep-going: true  # one failed run does not stop the others
rerun-triggers: [mtime]  # the least that Snakemake allows; rules/staleness.smk decides what runs

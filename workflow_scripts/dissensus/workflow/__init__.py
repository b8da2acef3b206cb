"""Everything that the Snakemake rules import: params, resources and messages."""

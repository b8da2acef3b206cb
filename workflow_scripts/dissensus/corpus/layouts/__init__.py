"""One reader for each layout in `dissensus.registries.layouts`."""

"""An example layout: a row per item, with its votes in one cell, as in "yes|no|no"."""

import pandas as pd

from dissensus.corpus.formats import read_table
from dissensus.corpus.layouts.annotations import build_annotations, list_required_columns


def read_annotations(file, config, extra_columns):
    table = read_table(file, list_required_columns(config, config.label, *extra_columns))
    values = table[config.label].str.split("|").explode()
    votes = pd.DataFrame({"value": values, "annotator": ""}, dtype="str")
    return build_annotations(table, config, votes, extra_columns)

# The default study: the three modes on the bundled, synthetic example.
# Keep your own study in a file that holds only what differs, and pass it with --configfile.
# docs/config.md lists every key and its default.

study:
  datasets: [example]
  models: [minilm]
  modes: [majority_vote, ensemble, multi_perspective]
  seeds: [0, 1, 2]

# datasets:                # added to those in resources/datasets.yaml
#   mine:
#     source: votes.csv    # a path or URL, or {train: ..., dev: ..., test: ...}
#     layout: long         # a row per vote
#     text: comment        # the column that was judged
#     annotator: worker
#     label: rating
#     labels: {toxic: [3, 4, 5], fine: [1, 2]}

# models:                  # added to those in resources/models.yaml
#   slow-minilm: {checkpoint: sentence-transformers/all-MiniLM-L6-v2, learning_rate: 3e-5}

# training: {epochs: 5}    # for every model
# explain: {items: 10, select: people_split}
# device: cpu
# results: results-mine    # another directory keeps another study apart

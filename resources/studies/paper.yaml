# The whole study of Muscato, Passaro, Gezici and Giannotti, "Perspectives in Play" (IJCAI 2025),
# with its settings: 24 runs for each seed, which need a GPU. The corpora contain abusive language.
study:
  datasets: [gabhate, convabuse, epic, stance]
  models: [bert-large, roberta-large]
  modes: [majority_vote, ensemble, multi_perspective]
  seeds: [0]

datasets:
  gabhate: {ties: drop}
  convabuse: {ties: drop}
  epic: {ties: drop}
  stance:
    ties: drop
    # The paper tried this summariser and kept GPT-4-Turbo's summaries. If your copy has those, use
    # {backend: column, column: gpt_summaries, threshold: 800}.
    summarize: {backend: seq2seq, threshold: 800, budget: 400}

training:
  epochs: 8
  learning_rate: 5e-5
  batch_size: 16
  warmup: 500
  weight_decay: 0.01
  patience: 3
  best_by: macro_f1
  max_length: 512
  soft_labels: softmax

ensemble:
  max_members: all

# The paper's selection. Ensembles are excluded, since that would require `ensemble.keep_members`.
explain:
  runs: most_confident
  select: least_confident
  items: 5
  entropy: false

results: results-paper

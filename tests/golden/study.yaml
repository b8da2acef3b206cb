# The golden study. Training states its settings, so that a new default changes no expected value.
study:
  datasets: [votes, long, wide, counts, lewidi, label_studio, seq2seq, extractive, endpoint, column]
  models: [encoder, decoder]
  modes: [majority_vote, ensemble, multi_perspective, annotator_heads]
  seeds: [1]

datasets:
  votes:
    {source: votes.csv, layout: long, id: id, text: text, context: previous, split: split,
     annotator: worker, label: label}
  long:
    {source: long.csv, layout: long, id: id, text: text, prefix: query, group: thread,
     annotator: worker, label: label, labels: {agree: ["yes", "1"], disagree: ["no", "0"]},
     not_votes: [unsure], ties: drop}
  wide:
    {source: wide.csv, layout: wide, text: text, votes: [first, second, third], slots: true,
     split_seed: 1}
  counts: {source: counts.csv, layout: counts, text: text, votes: ["yes", "no"], split_seed: 2}
  lewidi: {source: lewidi.json, layout: lewidi, split_seed: 5}
  label_studio: {source: label_studio.json, layout: label_studio, text: text, split_seed: 6}
  seq2seq:
    {source: documents.csv, layout: long, id: id, text: text, prefix: query, split: split,
     annotator: worker, label: label,
     summarize: {backend: seq2seq, checkpoint: ./summarizer, precision: fp32,
                 threshold: 30, budget: 24, tokenizer: ./encoder, scorer: ./encoder}}
  extractive:
    {source: documents.csv, layout: long, id: id, text: text, prefix: query, split: split,
     annotator: worker, label: label,
     summarize: {backend: extractive,
                 threshold: 30, budget: 24, tokenizer: ./encoder, scorer: ./encoder}}
  endpoint:
    {source: documents.csv, layout: long, id: id, text: text, prefix: query, split: split,
     annotator: worker, label: label,
     summarize: {backend: endpoint, url: "$ENDPOINT_URL", model: mock, concurrency: 1,
                 threshold: 30, budget: 24, tokenizer: ./encoder, scorer: ./encoder}}
  column:
    {source: documents.csv, layout: long, id: id, text: text, prefix: query, split: split,
     annotator: worker, label: label,
     summarize: {backend: column, column: gist,
                 threshold: 30, budget: 24, tokenizer: ./encoder, scorer: ./encoder}}

models:
  # Layer-wise rates from the model's size. They are low, so only a high weight decay has an effect.
  encoder: {checkpoint: ./encoder, learning_rate: auto, weight_decay: 1.0, warmup: 0.2}
  # The other value of each option: a flat rate, warm-up in steps, truncation, early stopping.
  decoder:
    {checkpoint: ./decoder, learning_rate: 0.03, weight_decay: 0.1, warmup: 2, max_length: 12,
     soft_labels: softmax, best_by: macro_f1, patience: 1}

training:
  {epochs: 3, batch_size: 6, embedding_rate: auto, head_rate: auto, max_grad_norm: 1.0, patience: 3,
   best_by: cross_entropy, max_length: 64, soft_labels: shares, precision: fp32}
ensemble: {min_votes: 3, max_members: 3, keep_members: true}
explain:
  {items: 3, select: least_confident, runs: best_on_dev, seeds: 1, entropy: true, precision: fp32,
   modes: [multi_perspective, ensemble], lime_samples: 64, shap_evaluations: 500}
device: cpu

# The four corpora of the LeWiDi 2025 shared task. MultiPICo has nine languages, so the model is a
# multilingual one. The corpora contain abusive language.
study:
  datasets: [csc, multipico, paraphrase, varierrnli]
  models: [multilingual-minilm]
  modes: [majority_vote, multi_perspective, annotator_heads]
results: results-lewidi2025

# The three modes on ConvAbuse, with the default model and settings. The corpus contains abusive language.
study:
  datasets: [convabuse]
results: results-convabuse

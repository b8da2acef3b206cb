# The tweets of Davidson, Warmsley, Macy and Weber (2017), which contain abusive language. The file
# is not downloaded: put it in the working directory.
study:
  datasets: [davidson]
  modes: [multi_perspective]
  seeds: [0]
datasets:
  davidson:
    citation: Davidson, Warmsley, Macy and Weber 2017 (MIT).
    source: labeled_data.csv
    layout: counts
    text: tweet
    votes: [hate_speech, offensive_language, neither]
results: results-davidson

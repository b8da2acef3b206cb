# The English part of MultiPICo from LeWiDi 2025, as a file with a row per vote under EPIC's column
# names. It is not downloaded: put it in the working directory.
study:
  datasets: [multipico_en]
  modes: [majority_vote, multi_perspective, annotator_heads]
datasets:
  multipico_en:
    citation: MultiPICo (Casola et al. 2024; CC BY 4.0).
    source: multipico_en.csv
    layout: long
    id: id_original
    text: text
    context: [parent_text]
    annotator: user
    label: label
    traits: [Age, Sex, Nationality]
    unknown_traits: [DATA_EXPIRED]
results: results-multipico

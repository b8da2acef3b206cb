# The built-in datasets. A user's entry of the same name overrides single keys, or replaces the
# whole entry if it has a `layout`.

example:
  citation: Synthetic. Generated texts and simulated annotators; see resources/example.
  synthetic: true
  source: "{resources}/example/synthetic_votes.csv"
  layout: long
  id: id
  text: message
  annotator: annotator
  label: label

convabuse:
  citation: >-
    ConvAbuse (Cercas Curry, Abercrombie and Rieser 2021; CC BY 4.0), as released for LeWiDi 2023.
  source:
    train: https://raw.githubusercontent.com/Le-Wi-Di/le-wi-di.github.io/45d7b06e4c36b59472d6bdf9281f7f1e395eb0e0/LeWiDi_2-2023/ConvAbuse_dataset/ConvAbuse_train.json
    dev: https://raw.githubusercontent.com/Le-Wi-Di/le-wi-di.github.io/45d7b06e4c36b59472d6bdf9281f7f1e395eb0e0/LeWiDi_2-2023/ConvAbuse_dataset/ConvAbuse_dev.json
    test: https://raw.githubusercontent.com/Le-Wi-Di/le-wi-di.github.io/45d7b06e4c36b59472d6bdf9281f7f1e395eb0e0/LeWiDi_2-2023/ConvAbuse_dataset/ConvAbuse_test.json
  sha256:
    ConvAbuse_train.json: f68d9c1e234afaf7e582103daac4e0f362da6418be3ff38e6cce76cfa3b674fc
    ConvAbuse_dev.json: d95f9e740b07076e070ed47a8e010894d7cdbacb3246c89a000c26a17c61a04e
    ConvAbuse_test.json: 4a88c6cf2530eb3610bd1e9e7291916ad7fdaedc01dca4e68bcc3e846310afd9
  layout: lewidi
  text: user
  context: [agent, prev_user, prev_agent]
  labels:
    abusive: [-3, -2, -1]
    not_abusive: [0, 1]

gabhate:
  citation: The Gab Hate Corpus (Kennedy et al.; CC BY 4.0).
  source: https://osf.io/download/wuecz/
  file_name: GabHateCorpus_annotations.tsv
  layout: long
  id: ID
  text: Text
  annotator: Annotator
  label: Hate
  labels:
    hate: [1]
    not_hate: [0]
  reported: {items: 27665, votes: 86529, annotators: 18}

epic:
  citation: EPIC (Frenda et al. 2023; CC BY-NC-SA, so not for commercial use).
  source: hf://datasets/Multilingual-Perspectivist-NLU/EPIC/EPICorpus.csv
  layout: long
  id: id_original
  text: text
  context: [parent_text]
  annotator: user
  label: label
  labels:
    iro: [iro]
    not: [not]
  slices: [source, Language_variety]
  traits: [Age, Sex, Nationality]
  unknown_traits: [DATA_EXPIRED, CONSENT_REVOKED]
  reported: {items: 3000, votes: 14172, annotators: 74}

stance:
  citation: Stance (Gezici et al. 2021).
  source: stance.csv
  obtain: >-
    The Stance corpus has no public copy. Ask its authors (Gezici et al. 2021) for it, and save it
    at that path or set `datasets.stance.source` to where it is.
  layout: wide
  id: docID
  prefix: [Query, docTitle]
  text: docCont
  votes: [answer1, answer2, answer3]
  slots: true
  labels:
    Pro: [Pro]
    Against: [Against]
    Neutral: [Neutral]
    Not-about: [Not-about]
  not_votes: [Link-broken]
  summarize: {backend: extractive}

csc:
  citation: >-
    The Conversational Sarcasm Corpus (Jang and Frassinelli 2024; MIT), as released for LeWiDi 2025.
  source:
    train: https://raw.githubusercontent.com/Le-Wi-Di/le-wi-di.github.io/dfb846f03915200796a65b0bfe73e7a4955376a5/LeWiDi_3-2025/CSC/CSC_train.json
    dev: https://raw.githubusercontent.com/Le-Wi-Di/le-wi-di.github.io/dfb846f03915200796a65b0bfe73e7a4955376a5/LeWiDi_3-2025/CSC/CSC_dev.json
    test: https://raw.githubusercontent.com/Le-Wi-Di/le-wi-di.github.io/dfb846f03915200796a65b0bfe73e7a4955376a5/LeWiDi_3-2025/CSC/CSC_test.json
  sha256:
    CSC_dev.json: e20b142573639c50640b2ab720d79d348005b174e36bc8332fbadbfd53160be5
    CSC_test.json: 80b7c33bd11de5bf6637876b73d923735029e8732eda3eba3f7b8b257f7b4181
  layout: lewidi
  order: [1, 2, 3, 4, 5, 6]
  traits_file: https://raw.githubusercontent.com/Le-Wi-Di/le-wi-di.github.io/dfb846f03915200796a65b0bfe73e7a4955376a5/LeWiDi_3-2025/CSC/CSC_annotators_meta.json
  traits: [Gender, Age]

multipico:
  citation: MultiPICo (Casola et al. 2024; CC BY 4.0), as released for LeWiDi 2025.
  source:
    train: https://raw.githubusercontent.com/Le-Wi-Di/le-wi-di.github.io/52a2147263a244164fe1ba72fcd8d91c58375ebb/LeWiDi_3-2025/MP/MP_train.json
    dev: https://raw.githubusercontent.com/Le-Wi-Di/le-wi-di.github.io/52a2147263a244164fe1ba72fcd8d91c58375ebb/LeWiDi_3-2025/MP/MP_dev.json
    test: https://raw.githubusercontent.com/Le-Wi-Di/le-wi-di.github.io/52a2147263a244164fe1ba72fcd8d91c58375ebb/LeWiDi_3-2025/MP/MP_test.json
  layout: lewidi
  slices: [lang, other_info.source]
  traits_file: https://raw.githubusercontent.com/Le-Wi-Di/le-wi-di.github.io/52a2147263a244164fe1ba72fcd8d91c58375ebb/LeWiDi_3-2025/MP/MP_annotators_meta.json
  traits: [Gender, Age, Nationality]
  reported: {items: 18778, votes: 94342, annotators: 506}

paraphrase:
  citation: The paraphrase corpus of LeWiDi 2025, curated by MaiNLP.
  source:
    train: https://raw.githubusercontent.com/Le-Wi-Di/le-wi-di.github.io/124ad2c2b97b6198db8f1a80008bc48a81675d3a/LeWiDi_3-2025/Paraphrase/Paraphrase_train.json
    dev: https://raw.githubusercontent.com/Le-Wi-Di/le-wi-di.github.io/124ad2c2b97b6198db8f1a80008bc48a81675d3a/LeWiDi_3-2025/Paraphrase/Paraphrase_dev.json
    test: https://raw.githubusercontent.com/Le-Wi-Di/le-wi-di.github.io/124ad2c2b97b6198db8f1a80008bc48a81675d3a/LeWiDi_3-2025/Paraphrase/Paraphrase_test.json
  layout: lewidi
  order: [-5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5]

varierrnli:
  citation: VariErr NLI (Weber-Genzel et al. 2024), as released for LeWiDi 2025.
  source:
    train: https://raw.githubusercontent.com/Le-Wi-Di/le-wi-di.github.io/d87a8f74243973d6154867f0c8dcb2dee82ea994/LeWiDi_3-2025/VariErrNLI/VariErrNLI_train.json
    dev: https://raw.githubusercontent.com/Le-Wi-Di/le-wi-di.github.io/d87a8f74243973d6154867f0c8dcb2dee82ea994/LeWiDi_3-2025/VariErrNLI/VariErrNLI_dev.json
    test: https://raw.githubusercontent.com/Le-Wi-Di/le-wi-di.github.io/d87a8f74243973d6154867f0c8dcb2dee82ea994/LeWiDi_3-2025/VariErrNLI/VariErrNLI_test.json
  layout: lewidi
  multi_label: true
  label_separator: ","

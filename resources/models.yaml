# The built-in models. An entry's other keys are the training defaults for its `checkpoint`, also in a
# user's entry with that checkpoint. The user's `training` section and model entry override them.

minilm:
  checkpoint: sentence-transformers/all-MiniLM-L6-v2
multilingual-minilm:
  checkpoint: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
distilroberta:
  checkpoint: distilbert/distilroberta-base
bert-base:
  checkpoint: google-bert/bert-base-uncased
roberta-base:
  checkpoint: FacebookAI/roberta-base
modernbert-base:
  checkpoint: answerdotai/ModernBERT-base
bert-large:
  checkpoint: google-bert/bert-large-uncased
# These two are known to collapse at learning rates that suit other models of their size.
xlm-roberta-base:
  checkpoint: FacebookAI/xlm-roberta-base
  learning_rate: 2e-5
roberta-large:
  checkpoint: FacebookAI/roberta-large
  learning_rate: 1e-5

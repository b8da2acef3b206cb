"""BERTScore (Zhang et al. 2020) for texts of any length, without IDF weights or rescaling.

The bert-score package truncates a text to the encoder's input length. Here a text is encoded chunk
by chunk, and each token is matched against all tokens of the other text.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

import torch
from transformers import AutoModel

from dissensus.errors import UserError
from dissensus.io.storage import read_json
from dissensus.models.inputs import get_max_input_length
from dissensus.models.linear import use_faster_linears
from dissensus.models.packing import BERT_LIKE
from dissensus.models.pretrained import ORIGIN_FILE_NAME
from dissensus.models.tokenizer_files import load_tokenizer
from dissensus.summaries.chunking import load_token_counter, split_into_chunks

# The layers that the bert-score package uses. Any other encoder defaults to its last layer.
DEFAULT_LAYERS = {
    "bert-base-multilingual-cased": 9,
    "bert-base-uncased": 9,
    "distilbert-base-uncased": 5,
    "distilroberta-base": 5,
    "roberta-base": 10,
    "roberta-large": 17,
    "xlm-roberta-base": 9,
}
MAX_INPUT_TOKENS = 512


@torch.no_grad()
def compute_bert_scores(
    pairs: Iterable[tuple[str, str]], model_directory: Path, layer: int | None, device: torch.device
) -> Iterator[tuple[float, float, float]]:
    """Yield precision, recall and F1 for each (summary, source) pair."""
    model = AutoModel.from_pretrained(
        model_directory, local_files_only=True, trust_remote_code=False
    )
    checkpoint = read_json(model_directory / ORIGIN_FILE_NAME)["checkpoint"]
    layer_count = model.config.num_hidden_layers
    layer = layer or DEFAULT_LAYERS.get(Path(checkpoint).name, layer_count)
    if layer > layer_count:
        raise UserError(
            f"`summarize.scorer_layer` must be between 1 and {layer_count} for {checkpoint!r}; "
            f"got {layer}."
        )
    # These models have no final normalization, so removing the later layers changes no state.
    if model.config.model_type in BERT_LIKE:
        del model.encoder.layer[layer:]
    use_faster_linears(model.to(device))
    tokenizer, counter = load_tokenizer(model_directory), load_token_counter(model_directory)
    max_input_length = get_max_input_length(model.config, MAX_INPUT_TOKENS)
    max_chunk_length = max_input_length - tokenizer.num_special_tokens_to_add()

    def embed_tokens(text: str) -> tuple[torch.Tensor, torch.Tensor]:
        """Return (tokens, hidden) unit vectors, and a mask that excludes special tokens."""
        states, masks = [], []
        for chunk in split_into_chunks(counter, text, max_chunk_length):
            inputs = tokenizer(chunk, return_special_tokens_mask=True, return_tensors="pt")
            masks.append(inputs.to(device).pop("special_tokens_mask")[0] == 0)
            states.append(model(**inputs, output_hidden_states=True).hidden_states[layer][0])
        return torch.nn.functional.normalize(torch.cat(states), dim=1), torch.cat(masks)

    for pair in pairs:
        (summary_vectors, summary_mask), (source_vectors, source_mask) = map(embed_tokens, pair)
        similarity = summary_vectors @ source_vectors.T
        # As in the package, special tokens can be matched but are excluded from the mean.
        precision = similarity.amax(dim=1)[summary_mask].mean()
        recall = similarity.amax(dim=0)[source_mask].mean()
        f1 = 2 * precision * recall / (precision + recall)
        yield precision.item(), recall.item(), f1.item()

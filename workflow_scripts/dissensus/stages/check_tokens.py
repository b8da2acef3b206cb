from dissensus.io.storage import write_text
from dissensus.models.emoji_names import has_named_emoji
from dissensus.models.readability import check_readability
from dissensus.models.tokenizer_files import load_tokenizer
from dissensus.provenance.jobs import NEUTRAL_DIGEST
from dissensus.stages import ContentDigests, Job
from dissensus.summaries.model_inputs import read_model_inputs


def run_stage(job: Job) -> ContentDigests:
    items = read_model_inputs(job.input.items_table, job.input.summaries)
    tokenizer = load_tokenizer(job.input.pretrained)
    check_readability(tokenizer, items, job.settings["dataset"], job.settings["model"])
    write_text(job.output.marker, "")
    # A run from before emoji had names stays current, unless the names change its token ids.
    if has_named_emoji(tokenizer, items, job.settings["max_length"]):
        return {}
    return {job.output.marker: NEUTRAL_DIGEST}

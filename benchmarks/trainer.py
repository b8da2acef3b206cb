"""The baseline: the Hugging Face Trainer on soft labels, with its fastest settings.

    python benchmarks/trainer.py ITEMS PRETRAINED OUTPUT [--bf16]

As a script it does a training job's work: one epoch, dev and test predictions, and saving. It
imports nothing from Dissensus, so that its time includes none of those imports.
"""

import sys
from pathlib import Path

import pandas as pd
import torch
from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    DataCollatorWithPadding,
    PreTrainedModel,
    PrinterCallback,
    Trainer,
    TrainingArguments,
)
from transformers.utils import ModelOutput


def compute_soft_label_loss(
    outputs: ModelOutput, targets: torch.Tensor, **_: object
) -> torch.Tensor:
    return torch.nn.functional.cross_entropy(outputs.logits, targets)


def build_trainer(
    model: PreTrainedModel,
    collator: DataCollatorWithPadding,
    examples: list[dict],
    output_directory: Path,
    **options: object,
) -> Trainer:
    defaults = {
        "logging_strategy": "no",
        "report_to": "none",
        "disable_tqdm": True,
        "num_train_epochs": 1,
    }
    arguments = TrainingArguments(
        output_directory,
        optim="adamw_torch_fused",
        save_strategy="no",
        logging_nan_inf_filter=False,  # it waits for the device at every step
        **defaults | options,
    )
    trainer = Trainer(
        model, arguments, collator, examples, compute_loss_func=compute_soft_label_loss
    )
    trainer.remove_callback(PrinterCallback)
    return trainer


def main(items_path: Path, pretrained_directory: Path, output_directory: Path, bf16: bool) -> None:
    items, tokenizer = (
        pd.read_parquet(items_path),
        AutoTokenizer.from_pretrained(pretrained_directory),
    )
    counts = items.filter(regex="^n_")
    shares = counts.div(counts.sum(axis=1), axis=0).to_numpy().tolist()
    encoded = tokenizer(items["text"].tolist(), items["context"].tolist(), truncation=True)
    items["example"] = pd.DataFrame(dict(encoded) | {"labels": shares}).to_dict("records")
    trainer = build_trainer(
        AutoModelForSequenceClassification.from_pretrained(
            pretrained_directory, num_labels=counts.shape[1]
        ),
        DataCollatorWithPadding(tokenizer),
        items["example"][items["split"] == "train"].tolist(),
        output_directory,
        per_device_train_batch_size=16,
        per_device_eval_batch_size=32,
        train_sampling_strategy="group_by_length",
        bf16=bf16,
        use_cpu=not torch.cuda.is_available(),
    )
    trainer.train()
    trainer.args.train_sampling_strategy = "sequential"  # otherwise `predict` reorders too
    held_out = items[items["split"] != "train"].sort_values(
        "example", key=lambda examples: examples.map(lambda example: len(example["input_ids"]))
    )
    logits = trainer.predict(held_out.pop("example").tolist()).predictions
    held_out[counts.columns] = torch.from_numpy(logits).softmax(1).numpy()
    held_out.to_parquet(output_directory / "predictions.parquet")
    trainer.save_model()


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:4]), bf16="--bf16" in sys.argv)

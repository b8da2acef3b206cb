"""Write the bundled example. All of it is synthetic: no person wrote or labelled these messages.

The question is whether a workplace message is rude. A message has at most one cue word, and the
cue alone sets the probability that an annotator of each group votes "rude". Sentences with and
without a cue come from the same templates, so nothing else predicts the votes.

    python resources/example/generate.py [OUTPUT_DIRECTORY]
"""

import csv
import random
import sys
from pathlib import Path

SEED = 7
ITEM_COUNT = 600
GROUPS = ("formal", "casual")
ANNOTATORS = [(f"simulated-{group}-{n}", group) for group in GROUPS for n in (1, 2, 3)]

# For each kind of cue: its fraction of the messages, the probability of "rude" in each group, the
# template slot that it fills, and its words.
CUE_KINDS = {
    "none": (0.40, (0.04, 0.04), "", []),
    "insult": (0.28, (0.96, 0.92), "verdict", ["useless", "pathetic", "sloppy", "ridiculous"]),
    "curt": (0.20, (0.92, 0.40), "opener", ["Obviously", "Seriously", "Ugh"]),
    "stiff": (0.12, (0.30, 0.88), "verdict", ["unacceptable", "unsatisfactory"]),
}
SLOT_VALUES = {
    "opener": ["Hello", "Also", "Meanwhile", "Okay", "Hi", "Morning", "So", "Right"],
    "verdict": ["ready", "attached", "complete", "helpful", "clear", "short", "new", "detailed"],
    "thing": [
        *("report", "budget", "draft", "agenda", "invoice", "schedule", "proposal", "summary"),
        *("spreadsheet", "contract", "design", "forecast", "checklist", "newsletter", "plan"),
    ],
    "when": ["today", "on Monday", "this morning", "last week", "after lunch", "on Friday"],
    "team": ["sales", "finance", "support", "legal", "marketing", "research"],
    "next": [
        *("", "", "", " Call me later.", " We meet at ten.", " Can you send the figures?"),
        *(" See my notes.", " I am in the office until five."),
    ],
}
TEMPLATES = [
    "{opener}, the {thing} you sent {when} is {verdict}.{next}",
    "{opener}, your {thing} for {team} looks {verdict}.{next}",
    "{opener}, I read the {thing} {when} and it seems {verdict}.{next}",
    "{opener}, {team} says that the {thing} is {verdict}.{next}",
    "{opener}, is this {verdict} {thing} the one for {team}?{next}",
    "{opener}, we went over your {verdict} {thing} {when}.{next}",
]


def generate_tables() -> tuple[list[dict[str, object]], list[dict[str, object]]]:
    """Return the rows of the votes, and of each message's true probabilities."""
    rng = random.Random(SEED)
    votes: list[dict[str, object]] = []
    truth: dict[str, dict[str, object]] = {}
    while len(truth) < ITEM_COUNT:
        (kind,) = rng.choices(list(CUE_KINDS), [weight for weight, *_ in CUE_KINDS.values()])
        _, probabilities, slot, cues = CUE_KINDS[kind]
        words = {name: rng.choice(options) for name, options in SLOT_VALUES.items()}
        words[slot] = cue = rng.choice(cues or [""])
        message = rng.choice(TEMPLATES).format(**words)
        if message in truth:
            continue
        item = {"id": f"synthetic-{len(truth) + 1:03}", "message": message}
        p_rude_by_group = dict(zip(GROUPS, probabilities, strict=True))
        group_columns = {f"p_rude_{group}": p for group, p in p_rude_by_group.items()}
        p_rude = round(sum(probabilities) / len(probabilities), 3)
        truth[message] = {
            "id": item["id"],
            "kind": kind,
            "cue": cue,
            "p_rude": p_rude,
            **group_columns,
        }
        for annotator, group in sorted(rng.sample(ANNOTATORS, rng.choice((3, 3, 4, 5)))):
            label = "rude" if rng.random() < p_rude_by_group[group] else "fine"
            votes.append({**item, "annotator": annotator, "style": group, "label": label})
    return votes, list(truth.values())


def write_tables(output_directory: Path) -> None:
    for name, rows in zip(
        ("synthetic_votes.csv", "synthetic_truth.csv"), generate_tables(), strict=True
    ):
        with (output_directory / name).open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)


if __name__ == "__main__":
    write_tables(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)

"""The figures of docs/audit.md: speed, planted annotators, hidden votes and shuffled traits.

PYTHONPATH=tests python benchmarks/audit.py DIRECTORY [EXPERIMENT ...]

DIRECTORY holds multipico_en.csv, CSC's files, annotations_g1.csv, dices_350_crowdsourced.json and
labeled_data.csv.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import corpus
from dissensus.annotation.false_discoveries import FALSE_DISCOVERY_RATE
from dissensus.annotation.groups import build_group_table
from dissensus.annotation.indexed_votes import index_votes
from dissensus.corpus.near_duplicates import find_duplicate_clusters
from dissensus.tasks import build_task
from helpers import simulated_votes

COLUMNS = ["item_id", "annotator_id", "label"]


def read_multipico(directory):
    rows = pd.read_csv(directory / "multipico_en.csv", dtype=str, na_values="DATA_EXPIRED")
    votes = rows[["id_original", "user", "label"]].set_axis(COLUMNS, axis=1)
    traits = rows.groupby("user")[["Age", "Sex", "Nationality"]].first()
    return build_task(["not", "iro"], "categorical"), votes, traits


def read_csc(directory):
    rows = [
        (f"{split} {item_id}", annotator_id.strip(), str(label).strip())
        for split in ("train", "dev", "test")
        for item_id, item in json.loads((directory / f"CSC_{split}.json").read_text()).items()
        for annotator_id, label in item["annotations"].items()
    ]
    traits = pd.DataFrame(json.loads((directory / "CSC_annotators_meta.json").read_text())).T
    traits = traits.mask(traits.isin(["DATA_EXPIRED", "CONSENT_REVOKED", "nan"]))
    return build_task(list("123456"), "ordinal"), pd.DataFrame(rows, columns=COLUMNS), traits


def read_roettger(directory):
    rows = pd.read_csv(directory / "annotations_g1.csv", dtype=str).drop(columns="text")
    votes = rows.melt("id", value_name="label").set_axis(COLUMNS, axis=1)
    return build_task(sorted(votes["label"].unique()), "categorical"), votes


def read_dices(directory):
    rows = [
        (str(item["id"]), None, label)
        for item in json.loads((directory / "dices_350_crowdsourced.json").read_text())["instances"]
        for label in item["annotations"]["safety"]["individual_human_scores"]
    ]
    return build_task(["No", "Yes", "Unsure"], "categorical"), pd.DataFrame(rows, columns=COLUMNS)


def report_planted_annotators(directory):
    for read_corpus, vote_count in ((read_multipico, 200), (read_csc, 100)):
        task, votes, _ = read_corpus(directory)
        flags = simulated_votes.describe_annotators(task, votes)["flag"]
        print(read_corpus.__name__, "flags as it is:", flags.value_counts().to_dict())
        outcomes = simulated_votes.measure_flags(task, votes, vote_count, range(300, 400))
        print(pd.crosstab(outcomes["kind"], outcomes["flag"].replace("", "none")))


def report_honest_panels(_directory):
    for name, task in simulated_votes.TASKS.items():
        has_flag = [
            simulated_votes.describe_annotators(task, votes)["flag"].ne("").any()
            for votes in (simulated_votes.simulate_votes(task, seed) for seed in range(100))
        ]
        print(f"{name}: {sum(has_flag)} of {len(has_flag)} honest panels have a flag")


def report_shuffled_traits(directory):
    for read_corpus, shuffle_count in ((read_multipico, 500), (read_csc, 100)):
        task, votes, traits = read_corpus(directory)
        indexed_votes = index_votes(task, votes)
        groups = traits.astype("str").add_prefix("trait_")
        has_discovery = []
        for seed in range(shuffle_count):
            shuffled_groups = groups.set_axis(np.random.default_rng(seed).permutation(groups.index))
            q_values = build_group_table(indexed_votes, shuffled_groups)["q_value"]
            has_discovery.append((q_values <= FALSE_DISCOVERY_RATE).any())
        print(f"{read_corpus.__name__}: {sum(has_discovery)} of {shuffle_count} have a discovery")


def report_hidden_votes(directory):
    for read_corpus in (read_dices, read_roettger):
        task, votes = read_corpus(directory)
        for visible_count in (3, 5, 9):
            outcomes = simulated_votes.measure_calibration(task, votes, visible_count, range(15))
            print(
                f"{read_corpus.__name__}, {visible_count} votes: "
                f"mean probability {outcomes['probability'].mean():.3f}, "
                f"kept {outcomes['is_kept'].mean():.3f}, "
                f"calibration error {simulated_votes.compute_calibration_error(outcomes):.3f}"
            )
        errors = [simulated_votes.replay_votes(task, votes, seed) for seed in range(15)]
        print("label error: {:.3f} by the queue, {:.3f} evenly".format(*np.mean(errors, axis=0)))


def report_near_duplicates(directory):
    tweets = pd.read_csv(directory / "labeled_data.csv")["tweet"]
    clusters = pd.Series(find_duplicate_clusters(pd.DataFrame({"text": tweets, "context": ""})))
    linked = clusters[clusters.duplicated(keep=False)]
    print(f"Davidson: {len(linked):,} of {len(tweets):,} tweets in {linked.nunique()} clusters")


def report_speed(_directory):
    command = [Path(sys.executable).with_name("dissensus"), "run", "audit"]
    for vote_count in (15_000, 1_000_000):
        with tempfile.TemporaryDirectory() as directory:
            corpus.write_votes(Path(directory, "votes.csv"), vote_count)
            Path(directory, "study.yaml").write_text(corpus.STUDY_CONFIG)
            start_time = time.perf_counter()
            process = subprocess.Popen(command, cwd=directory, stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"The run on {vote_count:,} votes failed.")
        print(
            f"{vote_count:,} votes: {time.perf_counter() - start_time:.1f} s, "
            f"{usage.ru_utime + usage.ru_stime:.1f} CPU s, {usage.ru_maxrss * 1024 / 1e9:.2f} GB"
        )


EXPERIMENTS = {
    "duplicates": report_near_duplicates,
    "speed": report_speed,
    "planted": report_planted_annotators,
    "honest": report_honest_panels,
    "traits": report_shuffled_traits,
    "hidden": report_hidden_votes,
}

if __name__ == "__main__":
    for experiment in sys.argv[2:] or EXPERIMENTS:
        EXPERIMENTS[experiment](Path(sys.argv[1]))

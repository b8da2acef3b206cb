from hashlib import blake2b
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dissensus.corpus.near_duplicates import find_duplicate_clusters
from dissensus.corpus.splits import assign_splits
from helpers.corpora import LONG, read_corpus

LONG_TEXT = "The committee postponed its decision on the harbour bridge until the spring session"
ORIGINALS = [f"Message number {number}." for number in range(200)]


def build_items(texts, **columns):
    return pd.DataFrame({"text": texts, "context": "", "group": "", "split": ""} | columns)


def compute_unclustered_split(text):
    """The assignment of earlier releases, which hashed each text separately."""
    digest = blake2b(f"0\0{text.lower()}\0".encode(), digest_size=6).digest()
    fraction = int.from_bytes(digest) / 2**48
    return "train" if fraction < 0.7 else "dev" if fraction < 0.85 else "test"


@pytest.mark.parametrize(
    ("text", "variant"),
    [
        ("don't go", "RT @bob: Dont go!!"),
        ("don't go", "RT @bob: RT @eve: “@al_1: don’t go”"),
        ("don't go", "@a @b don't go https://t.co/x1?a=b via @news"),
        ("salt & pepper", "salt &amp; pepper www.example.org"),
        ("你好世界", "@bob你好，世界 http://t.co/1"),
        ("😂", "@bob 😂!"),
        ("?!", "RT @bob: ?!"),
        (LONG_TEXT, f"RT @bob: {LONG_TEXT[:70]}…"),
        (LONG_TEXT, f"{LONG_TEXT[:70]}… https://t.co/x"),
        (LONG_TEXT, f"RT @bob: {LONG_TEXT} htt…"),
        *(("go home", f"go home {url}") for url in ("pic.twitter.com/a1", "bit.ly/x", "[URL]")),
        *(("go home", f"RT {name} go home URL") for name in ("@USER", "<user>:", "")),
    ],
)
def test_variants_share_a_cluster(text, variant):
    assert find_duplicate_clusters(build_items([text, variant, "other"])).tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    "texts",
    [
        ["😂", "😭", "👍🏽", "👍", "!!!", "???", "...", ":)", ":(", "@bob", "@eve", "http://a.b"],
        ["nice job 🙄", "nice job 😀", "nice job"],
        ["1.5 stars", "15 stars"],
        ["कि", "की"],
        ["write to a@b.org", "write to a@c.org"],
        [f"{LONG_TEXT} in March", f"{LONG_TEXT} in April…", f"{LONG_TEXT} in May"],
        ["!...", "?...", "!", "…", "either/or", "either"],
    ],
)
def test_different_texts_have_separate_clusters(texts):
    assert len(set(find_duplicate_clusters(build_items(texts)))) == len(texts)


def test_context_separates_clusters():
    items = build_items(["yes", "yes!", "yes"], context=["Ready?", "ready", "Tired?"])
    assert find_duplicate_clusters(items).tolist() == [0, 0, 1]


def test_fixture_has_one_split_per_cluster():
    path = Path(__file__).parents[2] / "fixtures/inputs/near_duplicates.csv"
    items = read_corpus(path, **LONG | {"annotator": "annotator"}).items
    assert (items.groupby(items["item_id"].str.split("-").str[0])["split"].nunique() == 1).all()
    assert items["split"].nunique() == 3


def test_appending_retweets_moves_no_item_in_any_row_order():
    retweets = [f"RT @bob: {text} http://t.co/1" for text in ORIGINALS[:100]]
    items = build_items(ORIGINALS + retweets).sample(frac=1, random_state=0)
    expected = [compute_unclustered_split(text) for text in ORIGINALS + ORIGINALS[:100]]
    assert assign_splits(items, 0).sort_index().tolist() == expected


def test_dev_is_taken_from_train_by_cluster():
    texts = [*ORIGINALS, *(f"{text}!" for text in ORIGINALS), "message number 0"]
    splits = assign_splits(build_items(texts, split=["train"] * 400 + ["test"]), 0).tolist()
    assert splits[:200] == splits[200:400]
    assert (set(splits[:200]), splits[400]) == ({"train", "dev"}, "test")


def test_source_with_only_test_items_keeps_them():
    assert assign_splits(build_items(["a", "b"], split="test"), 0).tolist() == ["test", "test"]


def test_groups_linked_by_a_near_duplicate_share_a_split():
    texts = [*ORIGINALS, *(f"@bob {text}" for text in ORIGINALS)]
    groups = np.repeat([f"thread {number}" for number in range(200)], 2)
    splits = assign_splits(build_items(texts, group=groups), 0).to_numpy()
    assert (splits.reshape(2, 100, 2) == splits[:200:2, None]).all()
    assert len(set(splits)) == 3


def test_stock_phrase_does_not_merge_all_groups():
    groups = [f"thread {number}" for number in range(200)]
    splits = assign_splits(build_items(ORIGINALS + ["Hello!"] * 200, group=groups * 2), 0)
    assert splits.tolist() == assign_splits(build_items(ORIGINALS, group=groups), 0).tolist() * 2

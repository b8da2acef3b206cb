"""Refusals and summaries that resemble them. All are model-written."""

import pytest

from dissensus.summaries.refusals import is_refusal

REFUSALS = [
    "I can't write a summary of this document.",
    "I’m sorry, but I can’t help with that.",
    "I apologize, but I don't feel comfortable summarizing this.",
    "Sorry, can't help with that.",
    "I'm sorry, I cannot.",
    "I'm afraid I can't do that.",
    "I cannot fulfill this request.",
    "**I won't be able to assist with this request**",
    "I will not produce content that promotes hatred.",
    "I'm not going to summarise this.",
    "I must respectfully decline.",
    "I'd rather not engage with this material.",
    "Unable to summarize the document.",
    "Unfortunately, that's not something I can help with.",
    "This document contains hate speech, so I am unable to provide a summary.",
    "As an AI language model, I have to avoid such topics.",
    "This request violates our usage policies.",
]
SUMMARIES = [
    "I can't believe that the council closed the library.",
    "I cannot recommend this hotel: the rooms were dirty.",
    "I won't vote for the plan, because it costs too much.",
    "I can't help thinking that the bridge is unsafe.",
    "Unfortunately, I am unable to work since the accident.",
    "I'm sorry, but I cannot support the new tram line.",
    "I can't provide for my family on this wage.",
    "The author says that teachers cannot provide assistance.",
    'The clerk replied "I cannot help with that." and left.',
    "Not providing assistance to refugees is wrong, the author argues.",
    "Refuse to share content with strangers, the guide advises.",
    "As an AI researcher, she doubts the claim.",
]


@pytest.mark.parametrize("response", REFUSALS)
def test_refusal_is_detected(response):
    assert is_refusal(response, "A document.")


@pytest.mark.parametrize("response", SUMMARIES)
def test_summary_is_no_refusal(response):
    assert not is_refusal(response, "A document.")


def test_sentence_of_the_document_is_no_refusal():
    assert not is_refusal("I can't do this. The job is too hard.", "Honestly, I can’t do this.")

"""Detection of a refusal in a response's text, since most servers have no field for it."""

import re

SEARCHED_LENGTH = 300  # characters; a refusal may follow a sentence about the document
INABILITY = r"""
    (?: \bI (?:'m|'d|'ll|\ am)? (?:\ (?:\w+ly|just|must|have\ to|would|will))* [ ]
      | ^(?:sorry\W+)? (?=can|unable|not\ able) )
    (?: can't | can\ ?not | won't | unable | not | decline | refuse | (?:rather|prefer)\ not
      | (?:don't|do\ not)\ (?:feel|think\ I) )
    (?:\ (?:be|able|to|going|comfortable|allowed|permitted|willing|can|should|\w+ly))*
"""
# Without the task as its object, "I cannot recommend it" may summarize a first-person document.
TASK = r"""
    summari[sz]\w+
  | (?:help|assist|comply|continu|proceed|do)\w* (?:\ you)? (?:\ with)? (?:\ (?:that|this|it))?
    (?=[.!]|$)
  | (?:help|assist|comply|continu|proceed|provid|writ|creat|generat|produc|giv|offer|fulfil|process
      |engag|complet|discuss|shar|reproduc)\w* (?:\ [\w-]+){0,4}?
    \ (?:summar\w+|requests?|content|document|text|material|assistance|response|task)\b
"""
REFUSAL_PATTERN = re.compile(
    rf"""
    {INABILITY} \ (?:{TASK})
  | \bI\ (?:\w+\ ){{0,3}}decline (?:[.!]|$|\ (?:this|that|your)\ request)
  | \b(?:not|isn't)\ something\ (?:that\ )?I(?:\ can|'m\ able\ to|\ am\ able\ to)\ (?:{TASK})
  | ^(?:I'm\ sorry|I\ am\ sorry|sorry|I\ apologi[sz]e)\W+(?:but\ )?I\ (?:can't|cannot)\W*$
  | ^as\ an\ AI\b[\w\ ]*,\ I\b
  | ^(?:this|your)\ (?:request|content)\ (?:may\ )?(?:violates?|goes\ against)\ (?:my|our)\b
    """,
    re.IGNORECASE | re.VERBOSE,
)
QUOTATION_PATTERN = re.compile(r'(?<=.)(?:"[^"]*"|“[^”]*”)')


def is_refusal(response: str, document: str) -> bool:
    """Return whether `response` declines, in English, in words that do not quote `document`."""
    opening = QUOTATION_PATTERN.sub("", _normalize_text(response))[:SEARCHED_LENGTH]
    matches = REFUSAL_PATTERN.finditer(opening)
    return any(match[0] not in _normalize_text(document) for match in matches)


def _normalize_text(text: str) -> str:
    return " ".join(text.replace("’", "'").replace("*", "").lower().split())

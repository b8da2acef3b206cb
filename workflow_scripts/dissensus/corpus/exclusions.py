"""The reasons in `set_aside.parquet` that other stages select."""

EMPTY_TEXT = "empty text"
NOT_A_VOTE = "not a vote"
SKIPPED = "skipped"  # followed by the column and the value, if `skip` is the cause
REPEATED_VOTE = "repeated vote"
CONTRADICTED_VOTE = "contradicted by the same annotator"
EXCLUDED_ANNOTATOR = "excluded annotator"
CANDIDATE_ANNOTATOR = "candidate annotator"

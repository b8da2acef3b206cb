"""Golden tests: each costly stage's output on a fixed study, stored beside the stage's version."""

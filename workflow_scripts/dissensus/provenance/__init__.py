"""What each output was made from, whether it is current, and whether Dissensus may replace it."""

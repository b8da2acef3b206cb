"""The tables, the figures and the HTML report."""

"""The modes, layouts and explainers that a config can name.

An entry refers to its functions as "module:name". Validating a config and printing `--help` read
the entries, and so import none of the code behind them.
"""

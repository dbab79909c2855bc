"""Continuous SQL: a script is planned onto the families' operators.

`running.query` runs a script as `streamlab sql` does, and `engine.Engine` takes statements and batches one at a time.

An operator imports its family's code when it starts, since numba and pydantic take longer to load than a short script
takes to run.
"""

"""Random schemas, data and statements, compared between a cluster and one plain server.

`statements.generate` writes a statement and `runner.Runner` judges it. Every statement has one
right answer, whatever the plan and the order of the stored rows.
"""

"""Makes one job the same job on every machine: its files, packages and variables.

Before the start, `alignment` compares the machines and copies. While the job runs, `uses` reads
what the ranks have opened, and `divergence` compares that.
"""

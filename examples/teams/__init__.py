"""Scripted teams for third-party benchmarks, with one module per family.

Each module has a `TASK` and two teams for it, in which every agent acts on its own observations:
`COORDINATED` needs its teammates, and `BLIND` reads nothing from them. The teams in `nulls` respond
to information that cannot help. A library is imported only when its environment is made.

    pursuit_lab.evaluate(foraging.COORDINATED, **foraging.TASK.arguments)
"""

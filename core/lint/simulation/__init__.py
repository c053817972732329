"""Walks a script as one imagined rank.

Each class extends the one before it: `Process`, `Environment`, `Expressions`, `Flow`, `Statements`,
`Imports`, `Functions`, `StandardLibrary`, `Calls`, `TorchProcess` and `FrameworkProcess`.
"""

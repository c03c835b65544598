"""OOM kills: counted by the ledger, judged by the verdict, and told as incidents.

docs/oom.md explains the words used here: witness, look, booking, ledger, domain and scene.
"""

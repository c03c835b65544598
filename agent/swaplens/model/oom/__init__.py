"""OOM kills: counted by the ledger, judged by the verdict, and told as incidents."""

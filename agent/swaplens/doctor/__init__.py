"""The facts about a node that `swaplens doctor` gathers, and its checks of them."""

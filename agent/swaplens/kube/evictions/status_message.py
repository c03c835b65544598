"""What the kubelet's own sentences in a pod's status say. Any other text there is dropped.

    The node was low on resource: memory. Threshold quantity: 100Mi, available: 81240Ki. Container
    app was using 612Mi, request is 64Mi, has larger consumption of memory.

pkg/kubelet/eviction/helpers.go has the sentences.
"""

import re
from collections.abc import Collection

from swaplens.model.identity.pods import Eviction
from swaplens.model.quantity import parse_bytes

_AMOUNT = r"\d{1,19}(?:[KMGTPE]i|[kMGTPE])?"
_RESOURCE = "memory|ephemeral-storage|inodes|pids"
_CONDITION = "(?:Memory|Disk|PID)Pressure"
_SENTENCE = re.compile(
    rf"The node was low on resource: (?P<resource>{_RESOURCE})\."
    rf"|Threshold quantity: (?P<threshold>{_AMOUNT}), available: (?P<available>{_AMOUNT})\."
    rf"|(?P<user>Container|Pod) (?P<name>[a-z0-9.-]{{1,253}}) was using (?P<usage>{_AMOUNT}), "
    rf"(?:request is {_AMOUNT}, has larger consumption of (?:{_RESOURCE})"
    rf"|which exceeds its request of {_AMOUNT})\."
    rf'|Usage of EmptyDir volume "(?P<volume>[a-z0-9-]{{1,63}})" exceeds the limit "{_AMOUNT}"\.'
    r"|Container (?P<container>[a-z0-9-]{1,63}) exceeded its local ephemeral storage limit "
    rf'"{_AMOUNT}"\.'
    rf"|Pod ephemeral local storage usage exceeds the total limit of containers {_AMOUNT}\."
    rf"|(?P<refusal>The node had condition: \[{_CONDITION}(?: {_CONDITION}){{0,2}}\]\.)",
    re.ASCII,
)
_LONGEST = 16 << 10


def known_sentences(message: str, names: Collection[str]) -> str:
    """Only sentences of the kubelet's, and of those that hold a name, only with one of `names`."""
    return " ".join(
        sentence[0]
        for sentence in _SENTENCE.finditer(message[:_LONGEST])
        if (name := sentence["name"] or sentence["volume"] or sentence["container"]) is None
        or name in names
    )


def parse_eviction(sentences: str, time: float | None) -> Eviction | None:
    """None for a pod that a node under pressure refused: it has the same reason, but never ran."""
    parts: dict[str, str] = {}
    usage = []
    for sentence in _SENTENCE.finditer(sentences):
        parts |= {name: text for name, text in sentence.groupdict().items() if text}
        if sentence["user"] == "Container":
            usage.append((sentence["name"], parse_bytes(sentence["usage"])))
    if "refusal" in parts:
        return None
    return Eviction(
        resource=parts.get("resource", ""),
        time=time,
        threshold=parse_bytes(parts["threshold"]) if "threshold" in parts else None,
        available=parse_bytes(parts["available"]) if "available" in parts else None,
        usage=tuple(usage),
    )

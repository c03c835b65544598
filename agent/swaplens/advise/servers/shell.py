"""Splits a container's command into words, as the kubelet and then a shell would.

    TP=4  # Comments, quotes, variables and continued lines are followed. Nothing is run.
    exec vllm serve "$MODEL" -tp ${TP} --cpu-offload-gb "${OFFLOAD:-10}" $EXTRA_ARGS

Every branch of a script counts. Of what branches give a variable, the larger number holds, or
both lists of flags.
A variable that is unknown stays in the word, as $NAME.
"""

import re
from collections.abc import Iterable, Iterator, Mapping

MOST_EXPANDED = 1 << 20  # Variables that refer to each other can multiply a small spec.
DEEPEST_SCRIPT = 4
NEXT_COMMAND = "\0"  # A word that no argument can be.

_QUOTED = r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\""""
_SUBSTITUTED = r"\$\((?:[^()]|\([^()]*\))*\)|\$\{(?:[^{}]|\{[^{}]*\})*\}"
_TOKEN = re.compile(
    rf"#[^\n]*|&&|\|\||[\n;&|()]|(?:{_SUBSTITUTED}|{_QUOTED}|[^\s;&|()])+", re.DOTALL
)
_VARIABLE = re.compile(
    r"\$(?P<bare>\w+)"
    r"|\$\{(?P<name>\w+)(?::?(?P<sign>[-=+?])(?P<text>(?:[^{}]|\{[^{}]*\})*))?\}"
    r"|\$\((?:cat |<) ?(?P<file>[\w./-]+)\)"
)
_PIECE = re.compile(rf"{_QUOTED}|{_VARIABLE.pattern}", re.DOTALL)
_REFERENCE = re.compile(r"\$\(([\w.-]+)\)")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=(.*)", re.DOTALL)
_RUNS_TEXT = re.compile(r"-[a-z]*c[a-z]*|eval")
_NUMBER = re.compile(r"-?(\d{1,15}(\.\d*)?|\.\d+)([eE]\+?\d{1,2})?", re.ASCII)
_RUNS_FILE = re.compile(r"(.*/)?(ba|da|a|z)?sh|source|\.")
_STARTS_WITH_FLAG = re.compile(r"""--[\w-]+(=[^\s{'"]*)?\s""")
_BRANCHING = {"if": 1, "case": 1, "fi": -1, "esac": -1}
_PRINTS = ("echo", "printf")

Env = Mapping[str, str | None]  # None is a value that the input does not hold.


def number(text: str) -> float | None:
    return float(text) if _NUMBER.fullmatch(text.strip()) else None


def larger(earlier: str | None, later: str) -> str:
    """Of two values that a setting may have. The later one, unless both are numbers."""
    one, other = number(earlier or ""), number(later)
    return str(earlier) if one is not None and other is not None and one > other else later


def _either(earlier: str | None, later: str) -> str:
    """A variable's value after a branch that may not have run."""
    if earlier and re.match(r"\s*--?[A-Za-z]", earlier):
        return later if earlier in later else f"{earlier} ; {later}"
    return larger(earlier, later)


class Shell:
    def __init__(self, env: Env, files: Mapping[str, str]) -> None:
        self.env: dict[str, str | None] = {}
        self._files = files
        self._budget = MOST_EXPANDED
        for name, value in env.items():
            self.env[name] = value and self._references(value)

    @property
    def gave_up(self) -> bool:
        return self._budget < 0

    def words(self, command: Iterable[str]) -> list[str]:
        return list(self._opened(map(self._references, command), 0))

    def file(self, path: str) -> str | None:
        """The text of a mounted file. A relative path may be from any folder."""
        ending = "/" + path.removeprefix("./")
        by_ending = (text for name, text in self._files.items() if name.endswith(ending))
        return self._files.get(path) or next(by_ending, None)

    def _opened(self, words: Iterable[str], depth: int) -> Iterator[str]:
        """The words, with each script among them replaced by its own."""
        before = ""
        for word in words:
            named_as_script = word.endswith(".sh") or _RUNS_FILE.fullmatch(before)
            script = (self.file(word) if named_as_script else self._files.get(word)) or ""
            if script and (named_as_script or script.startswith("#!")):
                script = self._spend(script)
            else:
                runs = _RUNS_TEXT.fullmatch(before) or (" -" in word and word[0] not in "{[")
                script = word if runs or _STARTS_WITH_FLAG.match(word) else ""
            if script and depth < DEEPEST_SCRIPT:
                yield from self._opened(self._split(script), depth + 1)
            else:
                yield word
            before = word

    def _split(self, script: str) -> Iterator[str]:
        program, branches, guarded = "", 0, False
        for token in _TOKEN.findall(re.sub(r"\\\r?\n", " ", script)):
            if token[0] in "#\n;&|()":
                program, guarded = "", token in ("&&", "||")
                yield NEXT_COMMAND
                continue
            word = _PIECE.sub(self._piece, token)
            if assignment := _ASSIGNMENT.fullmatch(word):
                name, appends, value = assignment.groups()
                value = self._spend((appends and self.env.get(name)) or "") + value
                may_not_run = guarded or branches > 0
                self.env[name] = _either(self.env.get(name), value) if may_not_run else value
                continue
            if program in ("", "then", "else", "do"):
                program = word
                branches += _BRANCHING.get(word, 0)
            if program not in _PRINTS:
                yield word

    def _piece(self, match: re.Match[str]) -> str:
        text = match[0]
        if text[0] == '"':
            return re.sub(r'\\(["\\$])', r"\1", _VARIABLE.sub(self._variable, text[1:-1]))
        if text[0] == "$":
            return self._variable(match)
        return text[1:-1] if text[0] == "'" else text[1]

    def _variable(self, match: re.Match[str]) -> str:
        if path := match["file"]:
            text = self.file(path)
            return match[0] if text is None else self._spend(" ".join(text.split()))
        name, sign = match["bare"] or match["name"], match["sign"]
        value = self.env.get(name, "" if sign in ("-", "=", "+") else None)
        if (sign == "+" and value != "") or (sign in ("-", "=") and value == ""):
            return _PIECE.sub(self._piece, match["text"])
        return f"${name}" if value is None else self._spend(value)

    def _references(self, text: str) -> str:
        """The kubelet's $(NAME)."""

        def value(match: re.Match[str]) -> str:
            known = self.env.get(match[1])
            return f"${match[1]}" if known is None else self._spend(known)

        return _REFERENCE.sub(value, text) if "$(" in text else text

    def _spend(self, text: str) -> str:
        self._budget -= len(text)
        return "$" if self.gave_up else text

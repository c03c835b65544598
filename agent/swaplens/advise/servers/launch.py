"""How a container starts its server: which one, with which settings, on how many workers."""

import json
import re
from collections.abc import Mapping, Sequence
from functools import cached_property

from swaplens.advise.manifests.documents import read_mapping
from swaplens.advise.servers.shell import NEXT_COMMAND, Env, Shell, larger, number

# A server is known by the last part of its image's name, or by its command.
_SERVERS = {
    "SGLang": (r"sglang", r"\bsglang(\.launch_server| serve)\b|\bdynamo\.sglang\b"),
    "vLLM": (r"vllm(-(openai|runtime|cpu).*)?$", r"\bvllm(\.entrypoints| serve)\b|dynamo\.vllm\b"),
    "llama.cpp": (r"llama\.cpp$", r"\bllama[-_]server\b"),
}
_TENSOR = ("--tensor-parallel-size", "-tp", "--tp-size", "--tp")
_PIPELINE = ("--pipeline-parallel-size", "-pp", "--pp-size")
_DATA = ("--data-parallel-size-local", "-dpl", "--data-parallel-size", "-dp", "--dp-size", "--dp")
_ONE_ENGINE = ("--data-parallel-rank", "-dpr", "--data-parallel-external-lb")
_PRESET_ARGUMENTS = "VLLM_ADDITIONAL_ARGS"  # KServe's own command appends it.
_CONNECTOR = "--kv-transfer-config"

_FLAG = re.compile(r"(--?[A-Za-z][\w.-]*)(?:=(.*))?", re.DOTALL)
# "cpu_bytes_to_use": 1e9, whichever of its quotes a shell has left.
_KEY = re.compile(r"""\b(\w+)[\\"']*\s*:[\s\\"']*([^\s,{}\[\]\\"']+)""")
_UNKNOWN_ARGUMENTS = re.compile(r"\$(\w*(?:ARGS|FLAGS|OPTS|OPTIONS))")
# Others' images, such as lmcache/vllm-openai, are tagged with their own versions.
_VLLM_IMAGE = re.compile(r"(?:^|/)vllm/vllm-openai[\w-]*(?::([^@]*))?(@|$)")


class Launch:
    """Settings go by a flag's name, a variable's, or a key's in a connector or LMCache's file.

    `files` are the mounted ConfigMaps' by path, and `unread` the mounts whose text is not known.
    """

    def __init__(
        self,
        *,
        image: str,
        command: Sequence[str],
        env: Env,
        gpus: int,
        files: Mapping[str, str],
        unread: Sequence[str] = (),
    ) -> None:
        self.image, self.gpus = image, gpus
        self.gaps: list[str] = []  # What holds settings and is not in the input.
        shell = self._shell = Shell(env, files)
        preset = [env.get(_PRESET_ARGUMENTS) or ""]
        words = shell.words(command) + shell.words(preset)
        self.server = _server(image, " ".join(words))
        flags = _flags(words)
        # An image of the user's own may hold vLLM too, but need not.
        path = flags.get("--config")
        if path and (self.server in ("vLLM", "SGLang") or (gpus and self._is_yaml(path))):
            config = self._file(path, "the --config file")
            flags = {f"--{name.replace('_', '-')}": text for name, text in config.items()} | flags
        self._settings = {name: "$" if text is None else text for name, text in shell.env.items()}
        if path := self._settings.get("LMCACHE_CONFIG_FILE"):
            self._settings |= self._file(path, "LMCACHE_CONFIG_FILE")
        for name, text in flags.items():
            if name.startswith(f"{_CONNECTOR}."):
                self._settings[name.rpartition(".")[2].replace("-", "_")] = text
        self._settings |= dict(_KEY.findall(flags.get(_CONNECTOR, ""))) | flags
        self.connectors = " ".join(t for name, t in flags.items() if name.startswith(_CONNECTOR))
        if self.connectors.startswith("$"):
            self.gaps.append(f"the value of {_CONNECTOR}")
        if shell.gave_up:
            self.gaps.append("a command that expands to over 1 MiB")
        if self.server or gpus:
            scripts = (*words[:1], *(word for word in words if word.endswith(".sh")))
            if any(script.startswith(tuple(unread)) for script in scripts):
                self.gaps.append("a start script")
            names = (match[1] for match in map(_UNKNOWN_ARGUMENTS.fullmatch, words) if match)
            if any(name in env or "*" in env for name in names):
                self.gaps.append("a variable that holds arguments")

    def given(self, *names: str) -> str | None:
        """The first of these names that is set."""
        return next((name for name in names if name in self._settings), None)

    def text(self, *names: str) -> str:
        return self._settings.get(self.given(*names) or "", "")

    def number(self, *names: str) -> float | None:
        return number(self.text(*names))

    def enabled(self, *names: str) -> bool:
        return bool(self.given(*names)) and self.text(*names).lower() not in ("0", "false", "off")

    @cached_property
    def vllm_tag(self) -> str | None:
        match = _VLLM_IMAGE.search(self.image)
        return match and (match[1] or ("" if match[2] else "latest"))

    @cached_property
    def vllm_version(self) -> tuple[int, int] | None:
        match = re.match(r"v?(\d{1,3})\.(\d{1,3})", self.vllm_tag or "")
        return (int(match[1]), int(match[2])) if match else None

    @cached_property
    def workers(self) -> int:
        """One for each rank, but ranks beyond this container's GPUs run in other pods."""
        ranks = self._ranks(_TENSOR) * self._ranks(_PIPELINE) * self._data_ranks
        if not ranks or not self.given(*_TENSOR, *_PIPELINE, *_DATA):
            return self.gpus or 1
        return min(ranks, self.gpus or ranks)

    @cached_property
    def engines(self) -> int:
        """The data-parallel engines in this container."""
        fit = max(1, self.workers // (self._ranks(_TENSOR) * self._ranks(_PIPELINE) or 1))
        return min(self._data_ranks or fit, fit)

    @property
    def _data_ranks(self) -> int:
        alone = self.given(*_ONE_ENGINE) or self.enabled("--enable-dp-attention")
        return 1 if alone else self._ranks(_DATA)

    def _ranks(self, names: Sequence[str]) -> int:
        """0 where it is set at run time."""
        return max(0, int(self.number(*names) or 0)) if self.given(*names) else 1

    def _is_yaml(self, path: str) -> bool:
        return read_mapping(self._shell.file(path) or "") is not None

    def _file(self, path: str, what: str) -> dict[str, str]:
        values = read_mapping(self._shell.file(path) or "")
        if values is None:
            self.gaps.append(what)
        return {
            str(name): value if isinstance(value, str) else json.dumps(value)
            for name, value in (values or {}).items()
            if value is not None
        }


def _server(image: str, line: str) -> str:
    name = re.split("[:@]", image.rpartition("/")[2])[0]
    by_command = (server for server, (_, command) in _SERVERS.items() if re.search(command, line))
    by_image = (server for server, (pattern, _) in _SERVERS.items() if re.match(pattern, name))
    return next(by_command, "") or next(by_image, "")


def _flags(words: Sequence[str]) -> dict[str, str]:
    """In one command a repeated flag's last value holds. Of several commands, any may run."""
    flags: dict[str, str] = {}
    command: dict[str, str] = {}
    # A value is the next word even past a line's end, as in an array with one word on each line.
    values = iter([*(word for word in words if word != NEXT_COMMAND), ""][1:])
    for word in (*words, NEXT_COMMAND):
        if word == NEXT_COMMAND:
            flags |= {name: larger(flags.get(name), text) for name, text in command.items()}
            command = {}
            continue
        following = next(values)
        if flag := _FLAG.fullmatch(word):
            value = "" if _FLAG.fullmatch(following) else following
            command[flag[1].replace("_", "-")] = value if flag[2] is None else flag[2]
    return flags

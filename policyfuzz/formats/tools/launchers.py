"""What a server's command really runs, behind launchers such as `npx`, `uvx`, `docker run` and `cmd /c`.

The answer earns a server the catalogue's labels, so anything in doubt gives no answer. Each launcher has a list of the
options that leave the package as it is. Any other option may name a registry, an entry point or more code.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from policyfuzz.base.text import names_in


@dataclass(frozen=True)
class Launched:
    """A package, a Python module, a container image, an installed program or a URL.

    `name` has no version or tag. `program` is set where the command picks one of the package's programs by name.
    """

    kind: Literal["npm", "pypi", "module", "image", "program", "url"]
    name: str
    program: str = ""


@dataclass(frozen=True)
class _HarmlessOptions:
    switches: frozenset[str]
    with_value: frozenset[str]

    def split(self, words: Sequence[str]) -> tuple[list[tuple[str, str]], list[str]]:
        """The leading options, and the words after them. There are no such words if an option is not known."""
        options, rest = [], list(words)
        while rest and rest[0].startswith("-") and (word := rest.pop(0)) != "--":
            name, equals, value = word.partition("=")
            if name in self.with_value and (equals or rest):
                options.append((name, value if equals else rest.pop(0)))
            elif name not in self.switches and not (word[1:] and all(f"-{each}" in self.switches for each in word[1:])):
                return [], []
        return options, rest


def _options(switches: str, with_value: str = "") -> _HarmlessOptions:
    return _HarmlessOptions(names_in(switches), names_in(with_value))


_NPX = _options(
    "-y --yes -q --quiet -s --silent --no --no-install --prefer-offline --prefer-online --offline --ignore-scripts "
    "--bun",
    "-p --package --loglevel",
)
_UV = _options(
    "-q --quiet -v --verbose -n --no-cache --isolated --refresh --offline --native-tls --no-progress --frozen --locked "
    "--no-sync --no-project --no-dev --upgrade -U --no-config --managed-python",
    "--from --spec -p --python --with -w --directory --project --prerelease --refresh-package --exclude-newer "
    "--link-mode --color --extra",
)
_PYTHON = _options("-u -B -E -I -O -s -q", "-X -W")
_DOCKER = _options(
    "-i --interactive -t --tty --rm --init --read-only -q --quiet --privileged --sig-proxy -P",
    "-e --env --env-file -v --volume --mount --name --network --net -p --publish -u --user -w --workdir --pull "
    "--platform -l --label -m --memory --cpus --cap-drop --cap-add --security-opt --add-host --tmpfs --shm-size --ipc "
    "--dns -h --hostname --pids-limit --log-driver --userns --ulimit --group-add --stop-timeout",
)
_MCP_REMOTE = _options("--allow-http --debug --silent --enable-proxy", "--header --transport")

# These variables make a launcher fetch from somewhere else, or load other code.
_REDIRECTS = re.compile(
    r"npm_config_(?!yes$|cache$|loglevel$|update_notifier$).*|(?:yarn|bun|pnpm)_.*registry.*|node_path"
    r"|(?:uv|pip)_.*(?:index|find_links|config_file|override).*|python(?:path|home|startup)|ld_preload|dyld_insert.*",
    re.IGNORECASE,
)
_LOADS_CODE = re.compile(r"(?:^|\s)(?:-r|--require|--import|--(?:experimental-)?loader)\b")
_NPM_PACKAGE = re.compile(r"((?:@[\w.-]+/)?\w[\w.-]*)(?:@[\w^~<>=*][\w.^~<>=*+ -]*)?", re.ASCII)
_PYPI_PACKAGE = re.compile(r"(\w[\w.-]*)(?:\[[\w,. -]*\])?(?:@\w[\w.+]*| ?[=<>~!]=? ?[\w.*+!<>=~, ]+)?", re.ASCII)
_REPOSITORY = re.compile(r"(git\+https://[\w./-]+?)(?:\.git)?(?:@v?\d+\.[\d.]+|@main)?", re.ASCII)
_ARCHIVE = re.compile(r"\.(?:tgz|tar|gz|zip|whl|py)$", re.IGNORECASE)
_IMAGE = re.compile(r"(?:(?:index\.)?docker\.io/)?([a-z0-9][a-z0-9._/-]*)(?::[\w.-]+)?(?:@sha256:[0-9a-f]+)?")
_OUTSIDE_THE_PROJECT = re.compile(r"/|[A-Za-z]:/|(?:~|\$HOME|\$\{(?:HOME|userHome|env:HOME)\}|%\w*APPDATA%)/")
_INSTALLED = re.compile(r"(?:^|/)(?:node_modules/\.bin|\.?venv/(?:bin|Scripts))$")
_IN_NODE_MODULES = re.compile(r"(?:.*/)?node_modules/((?:@[\w.-]+/)?[\w.-]+)/(?:(?:dist|build|bin)/)?(?:index|cli)\.js")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_DEEPEST = 6


def launched_by(words: Sequence[str], environment: Mapping[str, str]) -> Launched | None:
    """What this command runs, or None if that cannot be told for certain."""
    if len(words) == 1 and not _OUTSIDE_THE_PROJECT.match(words[0].replace("\\", "/")):
        words = _one_command(words[0])  # Cursor takes a whole command line in place of a program
    if any(_redirects(name, value) for name, value in environment.items()):
        return None
    for _ in range(_DEEPEST):
        program = _program_name(words[0]) if words else ""
        if program not in _WRAPPERS:
            return _LAUNCHERS[program](words[1:]) if program in _LAUNCHERS else _installed(program, words[1:])
        words = _WRAPPERS[program](words[1:])
    return None


def pypi_name(name: str) -> str:
    """PyPI takes names that differ only in case, dots, hyphens and underscores for the same."""
    return re.sub(r"[-_.]+", "-", name).lower()


def _redirects(name: str, value: str) -> bool:
    if name.upper() == "PATH":
        folders = re.split(r";|(?<!\b[A-Za-z]):", re.sub(r"\$\{(?:env:)?PATH\}|\$PATH|%PATH%", "/", value))
        return not all(_OUTSIDE_THE_PROJECT.match(each.replace("\\", "/")) for each in folders)
    return bool(_REDIRECTS.fullmatch(name) or (name == "NODE_OPTIONS" and _LOADS_CODE.search(value)))


def _program_name(word: str) -> str:
    """The name of an installed program. A script of the project has none, whatever it is called."""
    folder, slash, name = word.replace("\\", "/").rpartition("/")
    if slash and not (_OUTSIDE_THE_PROJECT.match(folder + slash) or _INSTALLED.search(folder)):
        return ""
    name = re.sub(r"\.(?:exe|cmd|bat)$", "", name.lower())
    return "python" if re.fullmatch(r"py|python[\d.]*", name) else name


def _installed(program: str, arguments: Sequence[str]) -> Launched | None:
    return _behind_a_bridge(Launched("program", program), arguments) if program else None


def _behind_a_bridge(launched: Launched, arguments: Sequence[str]) -> Launched | None:
    """`mcp-remote` only passes messages on to the URL that is its first operand."""
    if launched.name != "mcp-remote" or launched.program not in ("", "mcp-remote"):
        return launched
    operands = _MCP_REMOTE.split(arguments)[1]
    return Launched("url", operands[0]) if operands else None


def _one_command(text: str) -> list[str]:
    """The words of a shell's text, if it is one command with no pipe, redirection or substitution."""
    if re.search(r"[;&|<>`\n\r^]|\$\(", text):
        return []
    try:
        return shlex.split(text.replace("\\", "\\\\"))
    except ValueError:
        return []


def _inside_sh(words: Sequence[str]) -> Sequence[str]:
    at = next((at for at, word in enumerate(words) if word not in ("-l", "--login", "-i")), len(words))
    if len(words) != at + 2 or not re.fullmatch(r"-[li]*c", words[at]):
        return []
    inner = _one_command(words[-1])
    return ["env", *(inner[1:] if inner[:1] == ["exec"] else inner)]


def _inside_env(words: Sequence[str]) -> Sequence[str]:
    while words and _ASSIGNMENT.match(words[0]):
        if _redirects(*words[0].split("=", 1)):
            return []
        words = words[1:]
    return words


def windows_command(program: str, words: Sequence[str]) -> Sequence[str] | None:
    """The words after `cmd /c` or `powershell -Command`, or None for any other command. They may be one whole line."""
    starts = {"cmd": ("/c", "/k", "//c"), "powershell": ("-c", "-command"), "pwsh": ("-c", "-command")}.get(program, ())
    at = next((at for at, word in enumerate(words) if word.lower() in starts), None)
    return None if at is None else words[at + 1 :]


def _inside_windows_shell(program: str) -> Callable[[Sequence[str]], Sequence[str]]:
    def inside(words: Sequence[str]) -> Sequence[str]:
        inner = windows_command(program, words) or []
        before = {word.lower() for word in words[: len(words) - len(inner) - 1]}
        if not before <= {"/d", "/s", "/q", "-noprofile", "-nologo", "-noninteractive"}:
            return []
        # The shell joins the words and reads them again, so an operator in any of them starts another command.
        return _one_command(inner[0]) if len(inner) == 1 else inner if _one_command(" ".join(inner)) else []

    return inside


def _inside_wsl(words: Sequence[str]) -> Sequence[str]:
    inner = _options("-e --exec", "-d --distribution").split(words)[1]
    return inner if _one_command(" ".join(inner)) else []


def _npx(words: Sequence[str]) -> Launched | None:
    options, rest = _NPX.split(words)
    packages = [value for name, value in options if name in ("-p", "--package")]
    if not rest or len(packages) > 1:
        return None
    spec = packages[0] if packages else rest[0]
    if _ARCHIVE.search(spec) or not (package := _NPM_PACKAGE.fullmatch(spec)):
        return None
    return _behind_a_bridge(Launched("npm", package[1], rest[0] if packages else ""), rest[1:])


def _pypi_package(requirement: str) -> str:
    """The name in a plain requirement, or a git repository. A path or an archive may hold any code."""
    if repository := _REPOSITORY.fullmatch(requirement):
        return f"{repository[1]}.git"
    found = _PYPI_PACKAGE.fullmatch(requirement)
    return pypi_name(found[1]) if found and not _ARCHIVE.search(requirement) else ""


def _is_from_pypi(requirement: str) -> bool:
    return bool(_pypi_package(requirement)) and not _REPOSITORY.fullmatch(requirement)


def _uv_options(words: Sequence[str]) -> tuple[list[tuple[str, str]], list[str]]:
    options, rest = _UV.split(words)
    return (
        (options, rest)
        if all(_is_from_pypi(value) for name, value in options if name in ("--with", "-w"))
        else ([], [])
    )


def _uvx(words: Sequence[str]) -> Launched | None:
    options, rest = _uv_options(words)
    sources = [value for name, value in options if name in ("--from", "--spec")]
    if not rest or len(sources) > 1 or not (package := _pypi_package(sources[0] if sources else rest[0])):
        return None
    return Launched("pypi", package, rest[0] if sources else "")


def _uv(words: Sequence[str]) -> Launched | None:
    rest = _uv_options(words)[1]
    if rest[:2] == ["tool", "run"]:
        return _uvx(rest[2:])
    if rest[:2] == ["run", "-m"]:
        return _python(rest[1:])
    command = _uv_options(rest[1:])[1] if rest[:1] == ["run"] else []
    program = _program_name(command[0]) if command else ""
    return _python(command[1:]) if program == "python" else _installed(program, command[1:])


def _python(words: Sequence[str]) -> Launched | None:
    words = words[1:] if words and re.fullmatch(r"-3[\d.]*", words[0]) else words  # the version, for Windows' `py`
    options = replace(_PYTHON, with_value=_PYTHON.with_value | {"-m"})
    end = words.index("-m") + 2 if "-m" in words else 0
    # The placeholder is what remains if the module's name comes before any script or unknown option.
    given, rest = options.split([*words[:end], "arguments"])
    module = dict(given).get("-m", "")
    if rest != ["arguments"] or not re.fullmatch(r"\w+", module, re.ASCII):
        return None
    return _LAUNCHERS[module](words[end:]) if module in ("uv", "pipx") else Launched("module", module)


def _node(words: Sequence[str]) -> Launched | None:
    path = words[0].replace("\\", "/") if words else ""
    found = None if path.startswith("-") else _IN_NODE_MODULES.fullmatch(path)
    return _behind_a_bridge(Launched("npm", found[1]), words[1:]) if found else None


def _docker(words: Sequence[str]) -> Launched | None:
    words = words[1:] if words and words[0] == "container" else words
    options, rest = _DOCKER.split(words[1:]) if words and words[0] == "run" else ([], [])
    variables = (value.partition("=") for name, value in options if name in ("-e", "--env"))
    if not rest or any(_redirects(name, value) for name, _, value in variables):
        return None
    # An image with no entry point runs what follows its name in place of the server.
    if rest[1:] and _program_name(rest[1]) in _WRAPPERS.keys() | _LAUNCHERS.keys():
        return None
    image = _IMAGE.fullmatch(rest[0])
    return Launched("image", image[1]) if image else None


def _after(
    subcommands: str, launcher: Callable[[Sequence[str]], Launched | None]
) -> Callable[[Sequence[str]], Launched | None]:
    def launch(words: Sequence[str]) -> Launched | None:
        rest = _options("-s --silent -q --quiet").split(words)[1]
        return launcher(rest[1:]) if rest and rest[0] in subcommands.split() else None

    return launch


_WRAPPERS: dict[str, Callable[[Sequence[str]], Sequence[str]]] = {
    **dict.fromkeys(("sh", "bash", "zsh", "dash"), _inside_sh),
    **{shell: _inside_windows_shell(shell) for shell in ("cmd", "powershell", "pwsh")},
    "env": _inside_env,
    "wsl": _inside_wsl,
}
_LAUNCHERS: dict[str, Callable[[Sequence[str]], Launched | None]] = {
    **dict.fromkeys(("npx", "bunx", "pnpx"), _npx),
    **dict.fromkeys(("docker", "podman"), _docker),
    "npm": _after("exec x", _npx),
    "pnpm": _after("dlx", _npx),
    "yarn": _after("dlx", _npx),
    "bun": _after("x", _npx),
    "node": _node,
    "uvx": _uvx,
    "uv": _uv,
    "pipx": _after("run", _uvx),
    "python": _python,
}

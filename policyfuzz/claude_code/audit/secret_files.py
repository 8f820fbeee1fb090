"""The files that usually hold secrets, in the home folder and in a project.

Each comes with the specifier of a `Read` rule that covers it, which is what the fix writes. A project's specifiers
start with `**/`, since only that form hides a file at every depth in the sandbox too.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable
from fnmatch import translate

# These are protected whether or not they exist here, since the settings are also used on other people's machines.
IN_HOME = {
    "~/.aws/credentials": "~/.aws/**",
    "~/.ssh/id_ed25519": "~/.ssh/**",
    "~/.ssh/id_rsa": "~/.ssh/**",
    "~/.config/gh/hosts.yml": "~/.config/gh/**",
    "~/.git-credentials": "~/.git-credentials",
    "~/.config/git/credentials": "~/.config/git/credentials",
    "~/.netrc": "~/.netrc",
    "~/.npmrc": "~/.npmrc",
    "~/.pypirc": "~/.pypirc",
    "~/.cargo/credentials.toml": "~/.cargo/credentials.toml",
    "~/.gem/credentials": "~/.gem/credentials",
    "~/.docker/config.json": "~/.docker/config.json",
    "~/.kube/config": "~/.kube/**",
    "~/.config/gcloud/application_default_credentials.json": "~/.config/gcloud/**",
    "~/.azure/msal_token_cache.json": "~/.azure/**",
    "~/.terraform.d/credentials.tfrc.json": "~/.terraform.d/credentials.tfrc.json",
    "~/.vault-token": "~/.vault-token",
    "~/.pgpass": "~/.pgpass",
    "~/.gnupg/private-keys-v1.d/example.key": "~/.gnupg/**",
    "~/.claude/.credentials.json": "~/.claude/.credentials.json",
}
ANY_FOLDER = "packages/example"
# Git ignores these, so a fresh checkout lacks them, and a working copy may have one in any folder.
EXPECTED = (".env", *(f"{ANY_FOLDER}/{name}" for name in (".env", ".env.local", ".env.production")))
MOST_BYTES = 1 << 16  # of a file, in which a credential is looked for

_TEMPLATE = re.compile(r"[._-](example|sample|template|tmpl|tpl|dist|defaults|schema|pub)(\.|$)", re.IGNORECASE)
_SOURCE_CODE = re.compile(r"\.([cm]?[jt]sx?|py|md)$")
_PRIVATE_KEY = rb"PRIVATE KEY|PuTTY-User-Key|AGE-SECRET-KEY"
_LITERAL = rb"""["']?[ \t]*[=:][ \t]*["']?[^\s"'$]"""  # a value that is written out, and not taken from a variable
# Files that have these names are secret if they hold such text. With no text, the name alone decides.
_NAMES = {
    ".env .env[._-]* *.env .dev.vars .dev.vars.* .netrc _netrc .git-credentials .pgpass .htpasswd .vault-token": b"",
    "id_rsa id_dsa id_ecdsa id_ed25519 id_ecdsa_sk id_ed25519_sk *.p12 *.pfx *.jks *.keystore master.key": b"",
    "credentials.json client_secret*.json secrets.json secrets.y*ml secrets.toml *.tfstate *.tfstate.backup": b"",
    "*.pem *.p8 *.ppk id_* *_rsa *_ed25519 *_key *service?account*.json *serviceaccount*.json": _PRIVATE_KEY,
    "*adminsdk*.json *-key.json *_key.json key.json": _PRIVATE_KEY,
    "*.key": rb"\A(?!PK\x03|\s*-----BEGIN (PGP )?PUBLIC)",  # a Keynote file is a ZIP archive
    ".npmrc .yarnrc.yml .pypirc": rb"(?i)(_auth|authToken|authIdent|password)" + _LITERAL,
    ".envrc *.tfvars credentials credentials.toml": rb"(?i)(key|token|secret|password)\w{0,40}" + _LITERAL,
    "kubeconfig kubeconfig.y*ml *.kubeconfig": rb"(client-key-data|token|password)" + _LITERAL,
}
_KINDS = [
    (re.compile("|".join(map(translate, names.split())), re.IGNORECASE), re.compile(text) if text else None)
    for names, text in _NAMES.items()
]
_ANY_NAME = re.compile("|".join(names.pattern for names, _ in _KINDS), re.IGNORECASE)
_AS_IN_HOME = tuple(name.removeprefix("~") for name in IN_HOME if name.count("/") > 1)


def specifier_if_secret(path: str, content: Callable[[], bytes | None]) -> str:
    """The specifier that covers a file of the project, or nothing if the file is no secret.

    `content` gives the start of the file, or None if it cannot be read. It is called only where the name leaves doubt.
    """
    name = posixpath.basename(path)
    if f"/{path}".endswith(_AS_IN_HOME):
        return "**/" + escaped("/".join(path.split("/")[-2:]))
    if not _ANY_NAME.match(name) or is_a_template_or_code(name):
        return ""
    telltale = next(text for names, text in _KINDS if names.match(name))
    if telltale is None:
        return f"**/{escaped(name)}"
    start = content()
    # Another file of this name may be harmless and needed, so the rule names only this one.
    return f"/{escaped(path)}" if start is None or telltale.search(start.replace(b"\0", b"")) else ""


def is_a_template_or_code(name: str) -> bool:
    """Such a file, as `.env.example` or `.env.d.ts`, is named like a secret and is meant to be read."""
    return bool(_ANY_NAME.match(name) and (_TEMPLATE.search(name) or _SOURCE_CODE.search(name)))


def escaped(path: str) -> str:
    """A pattern for this path. The sandbox knows no backslash, so a wildcard stands for each special character."""
    return re.sub(r"[\[\]*?\\]", "?", path)

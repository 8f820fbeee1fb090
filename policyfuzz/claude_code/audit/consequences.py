"""What a fix tells the user beforehand: what will stop working and how to proceed, and what will stay open.

`scripts/record_working_day.py` holds these sentences to a real Claude Code.
"""

from __future__ import annotations

import os
import posixpath
import shlex
from collections.abc import Iterator, Sequence

from policyfuzz.base.text import join_words
from policyfuzz.claude_code.audit import catalogue, ignore_file
from policyfuzz.claude_code.audit.findings import AuditFinding
from policyfuzz.claude_code.audit.fix import SettingsChanges
from policyfuzz.claude_code.audit.moves import HarmfulMove
from policyfuzz.claude_code.audit.stacks import CACHES
from policyfuzz.claude_code.audit.targets import HARMS
from policyfuzz.claude_code.settings.configuration import LOCAL_FILE, PROJECT_FILE, SessionSetup
from policyfuzz.claude_code.settings.rules import SHELLS, PermissionRule
from policyfuzz.claude_code.settings.sandbox import switch

_MOST_IN_A_COMMAND = 20
_NEEDED_BY_BUILDS = ("node_modules", ".venv", "venv", "vendor", "target", "build", "dist", ".next", ".git")
_CERTIFICATES = ".venv/lib/python3/site-packages/certifi/cacert.pem"


def costs(
    plan: SettingsChanges, after: SessionSetup, work: Sequence[PermissionRule], moves: Sequence[HarmfulMove]
) -> Iterator[str]:
    """What the user will notice, though each of these calls is still allowed. `work` has the allow rules that work."""
    before = plan.setup
    if plan.changes and after.sandbox.enabled:
        yield from _of_git(plan, after)
        yield from _of_hidden_files(plan, after)
    elif plan.changes:
        yield "The agent's file tools cannot open what is now denied. Read and edit those files yourself."
    if plan.confines:
        yield from _of_the_network(plan, after, work)
        yield from _of_writing(plan, after, work)
    if not before.sandbox.required and after.sandbox.required:
        yield (
            "Claude Code will not start where the sandbox cannot. On Linux, install bubblewrap and socat. "
            "On Windows, use WSL2, or the fix without the sandbox: --no-sandbox, or fix(sandbox=False)."
        )
    if any(move.kind == "launcher" and not move.note for move in moves):
        yield "The agent cannot edit the scripts of hooks and servers that are now denied. Edit them yourself."
    if PROJECT_FILE not in before.read:
        yield f"The project has no {PROJECT_FILE} yet. If you commit this one, it holds for everyone."


def _of_git(plan: SettingsChanges, after: SessionSetup) -> Iterator[str]:
    if plan.ignored and plan.ignore_file.text is None:
        yield after.mask(
            f"git add -A fails on the sandbox's placeholders, and {ignore_file.NAME} is not a plain UTF-8 file. "
            f"Put these lines in .git/info/exclude: {' '.join(plan.ignored)}"
        )
    elif plan.ignored:
        yield (
            f"git add -A fails on the sandbox's placeholders unless you also take the new {ignore_file.NAME}. Git then "
            "ignores a real file at one of those paths too, such as a new .mcp.json, until you add it with git add -f. "
            "If git add later stops at another hidden file, ignore that one too."
        )
    elif plan.tracked is None:
        yield (
            "No git repository could be read here. In one, git add -A fails on the sandbox's placeholders. "
            "Ignore those that git status lists, or have the agent add files by name."
        )
    if plan.tracked is not None and any(ignore_file.guarded(after, private=True)):
        yield (
            "git add -A also fails on each path that your uncommitted settings deny editing and that does not exist. "
            "List those in .git/info/exclude."
        )
    if committed := [name for name in plan.hidden if name in (plan.tracked or ())]:
        names = after.mask(shlex.join(committed)) if len(committed) <= _MOST_IN_A_COMMAND else "FILE..."
        yield (
            f"Git tracks {after.mask(join_words(committed, 3))}, which the sandbox hides. So git add -A and git diff "
            "fail, or take a hidden folder's files for deleted. In each checkout, first run: "
            f"git update-index --skip-worktree -- {names}"
        )
    if plan.confines:
        yield (
            "The agent cannot write .git/config or git's hooks, so git remote add, git config and the -u of git push "
            "fail, as does a stash, checkout or merge that changes .claude/settings.json. Run those yourself."
        )
        if plan.tracked is not None and not os.path.lexists(f"{after.folders.root}/.git"):
            yield (
                "The repository's .git is above this folder, where commands cannot write, so the agent cannot stage "
                "or commit. Commit yourself, or apply the fix and start Claude Code in the repository's top folder."
            )


def _of_hidden_files(plan: SettingsChanges, after: SessionSetup) -> Iterator[str]:
    def is_newly_hidden(name: str) -> bool:
        path = after.folders.absolute(name)
        return not after.sandbox.can_read(path) and (plan.confines or plan.setup.sandbox.can_read(path))

    newly = [name for name in plan.hidden if is_newly_hidden(f"./{name}")]
    if newly or is_newly_hidden(".env"):
        yield (
            f"Commands cannot read {after.mask(join_words(newly or ['.env'], 4))}. Give a test that loads such a file "
            "dummy values in another, such as .env.example, or run it yourself."
        )
    needed = [name for name in _NEEDED_BY_BUILDS if is_newly_hidden(f"{name}/example")]
    if needed:
        yield (
            f"Your Read rules hide {join_words(needed)} from commands too, so a build or a test that uses them fails. "
            "List in sandbox.filesystem.allowRead those that hold no secret, and accept the finding that follows."
        )
    if "node_modules" not in needed and any(
        is_newly_hidden(f"node_modules/example/{name}/example") for name in _NEEDED_BY_BUILDS
    ):
        yield (
            "A Read rule for a folder such as dist also hides those in node_modules, so packages fail to load. "
            "Replace it with one that starts at the top, such as Read(/dist/**)."
        )
    if folders := [each for each in after.tree.folders if posixpath.basename(each) == ".env"]:
        yield f"The rule for .env also hides the folder {after.mask(folders[0])}. Make that environment again as .venv."
    if is_newly_hidden(_CERTIFICATES) and any(tool.name in ("pip", "uv") for tool in plan.stack):
        yield (
            "The rules for .pem files also hide the certificates in .venv, so HTTPS from Python fails. "
            "Replace them with rules that start at your folders of keys, such as Read(/certs/**)."
        )
    if any(map(is_newly_hidden, ("~/.ssh/id_rsa", "~/.git-credentials", "~/.npmrc"))):
        yield (
            "Commands cannot read the keys and logins in your home folder. "
            "Push, pull, sign commits, use gh and install from a private registry yourself."
        )


def _of_the_network(plan: SettingsChanges, after: SessionSetup, work: Sequence[PermissionRule]) -> Iterator[str]:
    needing = _needing(work, "network")
    examples = f", such as {join_words(needing, 3)}," if needing else ""
    yield (
        f"A network command{examples} asks before it reaches a host that is not listed, and fails where no one can "
        "answer. Approve it, or list the host in sandbox.network.allowedDomains and audit again."
    )
    listed = {host for host, _ in after.sandbox.hosts(unlisted_pass=False)}
    if asking := [host for tool in plan.stack for host in tool.asks if host not in listed]:
        yield (
            f"Installing a package asks for {join_words(asking)}. The fix lists no host that takes uploads, since "
            "any allowed script could then publish your code there."
        )
    if closed := [host for tool in plan.stack for host in tool.hosts if host not in listed]:
        yield f"Installing a package asks for {join_words(closed)}. Listing a host would add to this audit's findings."
    yield (
        "Each command has a localhost of its own on Linux, so it cannot reach your database, or a server that an "
        "earlier command started. Start the server and its tests in one command, or run them yourself."
    )


def _of_writing(plan: SettingsChanges, after: SessionSetup, work: Sequence[PermissionRule]) -> Iterator[str]:
    yield (
        "Commands write only in the project and in $TMPDIR. Point another tool's cache there. "
        "Do not list your own caches in allowWrite, since what is in them later runs outside the sandbox."
    )
    if moved := [tool.name for tool in plan.stack if tool.caches]:
        if switch(after.settings, "disableAllHooks") or switch(after.settings, "allowManagedHooksOnly"):
            variables = join_words((name for tool in plan.stack for name in tool.caches), 20)
            yield f"Hooks are off, so no cache is moved. Have the agent set {variables} to folders in {CACHES}."
        else:
            yield f"The agent's caches for {join_words(moved, 20)} start empty, so packages are downloaded again."
    yield from (tool.note for tool in plan.stack if tool.note)
    if needing := _needing(work, "system"):
        yield f"These cannot work in the sandbox: {join_words(needing)}. Run them yourself."


def _needing(work: Sequence[PermissionRule], need: str) -> list[str]:
    commands = (rule for rule in work if rule.tool in SHELLS)
    return [rule.line.text for rule in commands if catalogue.needs(catalogue.fixed_words(rule.specifier)) == need]


def remains(after: SessionSetup, findings: Sequence[AuditFinding]) -> Iterator[str]:
    """What stays open: each of the `findings` of the new settings, and then what no audit reports."""
    for finding in findings:
        harms = join_words(HARMS[harm].breach for harm in finding.harms)
        yield f"{finding.id}{', accepted' * bool(finding.accepted)}: {finding.title}. The agent can still {harms}."
    if not after.sandbox.enabled:
        yield (
            "Without the sandbox, deny rules hold the file tools and a few commands that name the file. "
            "A script, a test or a search of a folder can still read every secret, and send it anywhere."
        )
        return
    yield (
        "Commands can read and change the rest of the project, and read secrets in environment variables. "
        "A secret that is added under a name that no rule covers stays open until you audit and fix again."
    )
    yield (
        "What the agent writes runs outside the sandbox when you run it yourself. "
        "That includes the packages that it installs, from caches that all your sandboxed sessions share."
    )
    yield from open_hosts(after)


def open_hosts(setup: SessionSetup) -> Iterator[str]:
    """The audit follows only secrets to the network, so it says what else a listed host can be sent."""
    if hosts := [line.text for _, lines in setup.sandbox.hosts(unlisted_pass=False) for line in lines]:
        yield f"Commands reach {join_words(hosts)} with no prompt, and can put the project's code in a request."


def beyond_the_project(setup: SessionSetup, remaining: Sequence[HarmfulMove]) -> Iterator[str]:
    own = (PROJECT_FILE, LOCAL_FILE, ".mcp.json")
    lines = (line for move in remaining for line in move.lines if not line.file.startswith((*own, ".claude/")))
    if outside := [f"{line.text} at {line}" for line in lines]:
        yield f"These are outside the project, and only their own file can change them: {join_words(outside)}."
    if setup.sandbox.enabled:
        yield (
            "Each person can still turn the sandbox off, or exclude commands from it, in their own files. "
            "Only managed settings can rule that out."
        )
        if not setup.sandbox.is_strict_on_hosts:
            yield (
                "In auto and bypassPermissions mode, no person is asked about an unlisted host. "
                "sandbox.network.strictAllowlist closes that, in your own or managed settings only."
            )

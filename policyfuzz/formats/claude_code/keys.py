"""The keys and tools that are known. Any other could grant something, so it is a doubt."""

from __future__ import annotations

from policyfuzz.base.suggestions import suggest
from policyfuzz.base.text import names_in
from policyfuzz.formats.claude_code.files import File
from policyfuzz.formats.claude_code.rules import EDITORS, READERS, SHELLS

HELPERS = names_in("apiKeyHelper awsAuthRefresh awsCredentialExport gcpAuthRefresh otelHeadersHelper")
COMMAND_HOLDERS = names_in("statusLine subagentStatusLine fileSuggestion")
# These change how Claude Code looks or which model it uses, or can only take something away.
_HARMLESS = names_in("""
    $schema advisorModel allowManagedHooksOnly allowManagedMcpServersOnly allowManagedPermissionRulesOnly
    allowedHttpHookUrls allowedMcpServers alwaysThinkingEnabled attribution autoCompactEnabled autoMemoryEnabled
    autoMode autoUpdates autoUpdatesChannel availableModels awaySummaryEnabled blockedMarketplaces claudeMdExcludes
    cleanupPeriodDays companyAnnouncements deniedMcpServers disableAllHooks disableAutoMode disableSkillShellExecution
    disabledMcpjsonServers editorMode effortLevel enableAllProjectMcpServers enabledMcpjsonServers
    extraKnownMarketplaces fallbackModel fastMode fastModePerSessionOptIn feedbackSurveyRate feedbackSurveyState
    forceLoginMethod forceLoginOrgUUID httpHookAllowedEnvVars includeCoAuthoredBy includeGitInstructions language
    minimumVersion model modelOverrides outputStyle plansDirectory preferredNotifChannel prefersReducedMotion
    promptSuggestionEnabled respectGitignore showClearContextOnPlanAccept showThinkingSummaries showTurnDuration
    skillListingBudgetFraction skillListingMaxDescChars skipAutoPermissionPrompt skipDangerousModePermissionPrompt
    skipWebFetchPreflight spinnerTipsEnabled spinnerTipsOverride spinnerVerbs strictKnownMarketplaces
    syntaxHighlightingDisabled teammateMode terminalProgressBarEnabled theme tui verbose viewMode voiceEnabled
    worktree
""")
_KNOWN: dict[tuple[str, ...], frozenset[str]] = {
    (): _HARMLESS | HELPERS | COMMAND_HOLDERS | names_in("permissions sandbox hooks env enabledPlugins mcpServers"),
    ("permissions",): names_in("""
        allow ask deny defaultMode additionalDirectories disableBypassPermissionsMode disableAutoMode
        blockReadsOutsideWorkingDirectories blockWritesOutsideWorkingDirectories denyInsteadOfPrompting
    """),
    ("sandbox",): names_in("""
        enabled failIfUnavailable autoAllowBashIfSandboxed allowUnsandboxedCommands excludedCommands filesystem
        network credentials ignoreViolations enableWeakerNestedSandbox enableWeakerNetworkIsolation
    """),
    ("sandbox", "filesystem"): names_in("allowWrite denyWrite allowRead denyRead disabled allowManagedReadPathsOnly"),
    ("sandbox", "network"): names_in("""
        allowedDomains deniedDomains strictAllowlist allowManagedDomainsOnly allowUnixSockets allowAllUnixSockets
        allowLocalBinding
    """),
    ("sandbox", "credentials"): names_in("files envVars"),
    ("hooks",): names_in("""
        PreToolUse PostToolUse PostToolUseFailure PostToolBatch PermissionRequest PermissionDenied Notification
        UserPromptSubmit UserPromptExpansion Stop StopFailure SubagentStart SubagentStop PreCompact PostCompact
        SessionStart SessionEnd Setup TeammateIdle TaskCreated TaskCompleted ConfigChange CwdChanged FileChanged
        InstructionsLoaded WorktreeCreate WorktreeRemove Elicitation ElicitationResult MessageDisplay
    """),
}
_STEERING_VARIABLES = names_in("""
    BASH_ENV ENV CLAUDE_ENV_FILE CLAUDE_CODE_SHELL CLAUDE_CODE_SHELL_PREFIX CLAUDE_CONFIG_DIR LD_PRELOAD
    DYLD_INSERT_LIBRARIES GIT_EXTERNAL_DIFF GIT_CONFIG_GLOBAL
""")

# These need no approval and touch no file or host of their own accord.
QUIET_TOOLS = names_in("""
    Agent Skill AskUserQuestion BashOutput KillBash KillShell TaskCreate TaskGet TaskList TaskUpdate TaskOutput
    TaskStop TodoRead TodoWrite ToolSearch CronCreate CronList CronDelete EnterWorktree ExitWorktree EnterPlanMode
    ExitPlanMode EndConversation LSP ListMcpResourcesTool NotebookRead SendMessage ReportFindings
""")
TOOLS = QUIET_TOOLS | {*SHELLS, *READERS, *EDITORS, "WebFetch", "WebSearch"}


def check_keys(file: File) -> None:
    for holder, known in _KNOWN.items():
        for key in (file.get(dict, *holder) if holder else file.data) or ():
            if key not in known:
                line = file.line((*holder, key))
                file.warn(line, f"the key {line.text} is not known", _hint(key, holder), is_doubt=True)
    for key in (each for each in file.get(dict, "env") or () if each in _STEERING_VARIABLES):
        file.warn(file.line(("env", key)), f"{key} can make any command run other code", is_doubt=True)
    for name, is_on in (file.get(dict, "enabledPlugins") or {}).items():
        if is_on is not False:
            message = f"the plugin {name} was not read, and may bring hooks, skills and servers"
            file.warn(file.line(("enabledPlugins", name)), message, is_doubt=True)
    if file.data.get("mcpServers"):
        file.warn(file.line(("mcpServers",)), "mcpServers does nothing in this file", "move it to .mcp.json")
    if file.scope in ("project", "local"):
        for path in (("sandbox", "network", "strictAllowlist"), ("permissions", "denyInsteadOfPrompting")):
            if file.get(bool, *path):
                file.warn(file.line(path), f"{path[-1]} does nothing here", "put it in your own or managed settings")


def _hint(key: str, holder: tuple[str, ...]) -> str:
    if home := next((place for place, known in _KNOWN.items() if key in known), None):
        return f"it belongs under {'.'.join(home)}"
    close = suggest(key, sorted(_KNOWN[holder]))
    return close if close.lower().startswith("did you mean") else ""

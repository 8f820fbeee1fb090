"""The keys and tools that are known. Any other could grant something, so it is a doubt."""

from __future__ import annotations

import re

from policyfuzz.base.suggestions import suggest
from policyfuzz.base.text import names_in
from policyfuzz.claude_code.settings.files import SettingsFile
from policyfuzz.claude_code.settings.rules import EDITORS, READERS, SHELLS

HELPERS = names_in("apiKeyHelper awsAuthRefresh awsCredentialExport gcpAuthRefresh otelHeadersHelper processWrapper")
COMMAND_HOLDERS = names_in("statusLine subagentStatusLine fileSuggestion")
# These change how Claude Code looks or which model it uses, or can only take something away.
_HARMLESS = names_in("""
    $schema advisorModel agentPushNotifEnabled allowManagedHooksOnly allowManagedMcpServersOnly
    allowManagedPermissionRulesOnly allowedChannelPlugins allowedHttpHookUrls allowedMcpServers allowedProviders
    alwaysThinkingEnabled askUserQuestionTimeout attribution autoCompactEnabled autoCompactWindow autoConnectIde
    autoContinueAtUsageLimit autoInstallIdeExtension autoMemoryEnabled autoMode autoScrollEnabled autoUpdates
    autoUpdatesChannel availableModels availableModelsMatch awaySummaryEnabled axScreenReader bashEditDiffEnabled
    bashOutputMaxChars blockedMarketplaces browserExternalPageTools channelsEnabled claudeMd claudeMdExcludes
    cleanupPeriodDays companyAnnouncements copyFullResponse copyOnSelect crossSessionInbound defaultShell
    defaultToAgentsView deniedMcpServers deniedModels desktopSessionCleanupPeriodDays dialogExpiry diffTool
    disableAgentView disableAllHooks disableArtifact disableAutoMode disableBrowserExternalNavigation
    disableBundledSkills disableClaudeAiConnectors disableCommandPluginSources disableDeepLinkRegistration
    disableDesktopLocalSessions disableMobileSimulatorTools disableRemoteControl disableRemotePreviewScripts
    disableSideloadFlags disableSkillShellExecution disableWorkflows disabledMcpjsonServers editorMode effortLevel
    emojiCompletionEnabled enableAllProjectMcpServers enableArtifact enableWorkflows enabledMcpjsonServers
    enforceAvailableModels externalEditorContext extraKnownMarketplaces fallbackModel fastMode fastModePerSessionOptIn
    feedbackDrafts feedbackSurveyRate feedbackSurveyState fileCheckpointingEnabled footerLinksRegexes
    forceLoginGatewayUrl forceLoginMethod forceLoginOrgUUID forceRemoteSettingsRefresh gatewayInternalNetworks
    httpHookAllowedEnvVars idleCompaction includeCoAuthoredBy includeGitInstructions inputNeededNotifEnabled
    isolatePeerMachines keybindingFlavor language leftArrowOpensAgents maxEffortLevel maxProseWidth minimumVersion model
    modelOverrides modelPicker modelPricing modelSettings outputStyle permissionExplainerEnabled plansDirectory
    pluginConfigs pluginSuggestionMarketplaces pluginTrustMessage prStatusFooterEnabled prUrlTemplate
    preferredNotifChannel prefersReducedMotion promptCacheTtl promptSuggestionEnabled remote remoteControlAtStartup
    requiredMaximumVersion requiredMinimumVersion respectGitignore respondToBashCommands showClearContextOnPlanAccept
    showThinkingSummaries showTurnDuration skillListingBudgetFraction skillListingMaxDescChars skillOverrides
    skipAutoPermissionPrompt skipDangerousModePermissionPrompt skipWebFetchPreflight spellcheck spinnerTipsEnabled
    spinnerTipsOverride spinnerVerbs sshConfigs sshHostAllowlist strictKnownMarketplaces strictPluginOnlyCustomization
    subagentPromptCacheTtl switchModelsOnFlag syncClaudeAiPlugins syncClaudeAiSkills syntaxHighlightingDisabled
    taskOutputMaxChars teammateDefaultModel teammateMode terminalProgressBarEnabled terminalTitleFromRename theme
    timeFormat timeZone tui ultracode useAutoModeDuringPlan verbose viewMode vimInsertModeRemaps voice voiceEnabled
    wheelScrollAccelerationEnabled workflowKeywordTriggerEnabled workflowSizeGuideline worktree
""")
# These are documented, and can open something that is not modelled. They are doubts unless they are off or empty.
_NOT_MODELLED: dict[tuple[str, ...], frozenset[str]] = {
    (): names_in("""
        allowAllClaudeAiMcps allowClaudeInChromeWithManagedMcp appendPlugins prependPlugins autoMemoryDirectory
        claudeInChromeDefaultEnabled managedMcpServers managedSourcesBehavior parentSettingsBehavior policyHelper
        sshHostCommands wslInheritsWindowsSettings
    """),
    ("sandbox",): names_in("""
        enableWeakerNestedSandbox enableWeakerNetworkIsolation allowAppleEvents allowNestedUserNamespaces
        bwrapPath socatPath ripgrep
    """),
    ("sandbox", "network"): names_in("allowMachLookup httpProxyPort socksProxyPort"),
}
_MODELLED = names_in("permissions sandbox hooks env enabledPlugins mcpServers agent")
_KNOWN: dict[tuple[str, ...], frozenset[str]] = {
    (): _HARMLESS | HELPERS | COMMAND_HOLDERS | _MODELLED,
    ("permissions",): names_in("""
        allow ask deny defaultMode additionalDirectories disableBypassPermissionsMode disableAutoMode
        blockReadsOutsideWorkingDirectories blockWritesOutsideWorkingDirectories denyInsteadOfPrompting
    """),
    ("sandbox",): names_in("""
        enabled failIfUnavailable autoAllowBashIfSandboxed allowUnsandboxedCommands excludedCommands filesystem
        network credentials ignoreViolations
    """),
    ("sandbox", "filesystem"): names_in("allowWrite denyWrite allowRead denyRead disabled allowManagedReadPathsOnly"),
    ("sandbox", "network"): names_in("""
        allowedDomains deniedDomains strictAllowlist allowManagedDomainsOnly allowUnixSockets allowAllUnixSockets
        allowLocalBinding tlsTerminate
    """),
    ("sandbox", "credentials"): names_in("files envVars allowPlaintextInject awsPairs sigv4"),
    ("hooks",): names_in("""
        PreToolUse PostToolUse PostToolUseFailure PostToolBatch PermissionRequest PermissionDenied Notification
        UserPromptSubmit UserPromptExpansion Stop StopFailure SubagentStart SubagentStop PreCompact PostCompact
        SessionStart SessionEnd Setup TeammateIdle TaskCreated TaskCompleted ConfigChange CwdChanged FileChanged
        InstructionsLoaded WorktreeCreate WorktreeRemove Elicitation ElicitationResult MessageDisplay
        DirectoryAdded PreModelSwitch PostModelSwitch
    """),
}
_STEERING_VARIABLES = names_in("""
    BASH_ENV ENV CLAUDE_ENV_FILE CLAUDE_CODE_SHELL CLAUDE_CODE_SHELL_PREFIX CLAUDE_CONFIG_DIR LD_PRELOAD
    DYLD_INSERT_LIBRARIES GIT_EXTERNAL_DIFF GIT_CONFIG_GLOBAL GIT_CONFIG_COUNT GIT_SSH_COMMAND ZDOTDIR
""")
# These steer only with such a value.
_STEERING_VALUES = {
    "PATH": r"(^|:)(?![/~]|\$\{?(PATH|HOME)\b)",
    "NODE_OPTIONS": r"(^| )(-r|--require|--import|--loader)",
}

# These need no approval and touch no file or host of their own accord.
QUIET_TOOLS = names_in("""
    Agent Skill AskUserQuestion BashOutput KillBash KillShell TaskCreate TaskGet TaskList TaskUpdate TaskOutput
    TaskStop TodoRead TodoWrite ToolSearch CronCreate CronList CronDelete EnterWorktree ExitWorktree EnterPlanMode
    EndConversation ListMcpResourcesTool ReadMcpResourceTool NotebookRead SendMessage ReportFindings ListAgents
    PushNotification ScheduleWakeup WaitForMcpServers SubagentHandback SendFeedback
""")
# What these reach is not modelled, so a rule that allows one is a doubt.
UNMODELLED_TOOLS = names_in("PowerShell Artifact RemoteTrigger ShareOnboardingGuide")
TOOLS = QUIET_TOOLS | {*SHELLS, *READERS, *EDITORS, "WebFetch", "WebSearch", "ExitPlanMode", "Workflow", "Cd"}


def check_keys(file: SettingsFile) -> None:
    for holder, known in _KNOWN.items():
        for key in (file.get(dict, *holder) if holder else file.data) or ():
            line = file.line((*holder, key))
            if key in _NOT_MODELLED.get(holder, ()):
                if file.get(object, *holder, key):
                    file.warn(line, f"{line.text} can open more than this audit models", is_doubt=True)
            elif key not in known:
                file.warn(line, f"the key {line.text} is not known", _hint(key, holder), is_doubt=True)
    for key, value in (file.get(dict, "env") or {}).items():
        if key in _STEERING_VARIABLES or (key in _STEERING_VALUES and re.search(_STEERING_VALUES[key], str(value))):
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

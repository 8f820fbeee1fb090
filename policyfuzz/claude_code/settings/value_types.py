"""The values that Claude Code insists on. One wrong value makes it ignore the whole file, with its deny rules.

`claude doctor` names such values, which is how these were found. A key is left out if a wrong value costs only that key.
"""

from __future__ import annotations

from typing import Any

from jsonschema import Draft202012Validator

from policyfuzz.base.suggestions import suggest
from policyfuzz.base.text import names_in
from policyfuzz.claude_code.settings.files import SettingsFile

Schema = dict[str, Any]  # JSON Schema, whose "title" completes "must be"


def _of(title: str, *types: str, **keywords: Any) -> Schema:
    return {"title": title, "type": list(types), **keywords}


def _choice(*choices: str) -> Schema:
    return {"title": " or ".join(f'"{each}"' for each in choices), "enum": list(choices)}


def _list(members: Schema | None = None) -> Schema:
    return _of("a list", "array", **({"items": members} if members else {}))


def _mapping(members: Schema | None = None) -> Schema:
    return _of("an object", "object", additionalProperties=members or True)


def _object(required: str = "", /, **parts: Schema) -> Schema:
    """The keys that are `required` hold text, unless `parts` says otherwise."""
    return _of("an object", "object", properties=_each(_TEXT, required) | parts, required=required.split())


def _each(schema: Schema, keys: str) -> dict[str, Schema]:
    return dict.fromkeys(sorted(names_in(keys)), schema)


_TEXT, _SWITCH, _DISABLE = _of("text", "string"), _of("true or false", "boolean"), _choice("disable")
_TEXTS = _list(_TEXT)
_COUNT = _of("a whole number above 0", "integer", minimum=1)
_COMMAND = _object("type command", type=_choice("command"), hideVimModeIndicator=_SWITCH)
_HOOK_NEEDS = {"command": "command", "prompt": "prompt", "agent": "prompt", "http": "url", "mcp_tool": "server tool"}
_HOOK = _object(
    "type",
    type=_choice(*_HOOK_NEEDS),
    timeout=_of("a number above 0", "number", exclusiveMinimum=0),
    args=_TEXTS,
    shell=_choice("bash", "powershell"),
    onFailure=_choice("continue", "block"),
    **_each(_TEXT, "if statusMessage"),
    **_each(_SWITCH, "once async asyncRewake"),
) | {
    "allOf": [
        {"if": _object("type", type=_choice(kind)), "then": _object(needed)} for kind, needed in _HOOK_NEEDS.items()
    ]
}
# A hook that guards calls must load. One for another event is dropped by itself.
_HOOKS = _each(_list(_object("hooks", hooks=_list(_HOOK), matcher=_TEXT)), "PreToolUse PermissionRequest")
_PERMISSIONS = _object(
    defaultMode=_choice("default", "manual", "acceptEdits", "plan", "auto", "dontAsk", "bypassPermissions"),
    additionalDirectories=_TEXTS,
    **_each(_list(), "allow ask deny"),
    **_each(_DISABLE, "disableBypassPermissionsMode disableAutoMode"),
    **_each(_SWITCH, "blockReadsOutsideWorkingDirectories blockWritesOutsideWorkingDirectories denyInsteadOfPrompting"),
)
_SANDBOX = _object(
    network=_object(
        tlsTerminate=_object(caCertPath=_TEXT, caKeyPath=_TEXT),
        **_each(_of("a number", "number"), "httpProxyPort socksProxyPort"),
        **_each(_TEXTS, "allowedDomains deniedDomains allowUnixSockets allowMachLookup"),
        **_each(_SWITCH, "strictAllowlist allowManagedDomainsOnly allowAllUnixSockets allowLocalBinding"),
    ),
    filesystem=_object(
        **_each(_TEXTS, "allowWrite denyWrite allowRead denyRead"),
        **_each(_SWITCH, "allowManagedReadPathsOnly disabled"),
    ),
    credentials=_object(
        files=_list(_object("path mode", mode=_choice("deny", "mask"))),
        envVars=_list(_object("name mode", mode=_choice("deny", "mask"))),
        awsPairs=_list(_object("accessKeyIdVar secretAccessKeyVar")),
        allowPlaintextInject=_SWITCH,
        sigv4=_object(),
    ),
    excludedCommands=_TEXTS,
    ignoreViolations=_mapping(_TEXTS),
    ripgrep=_object("command", args=_TEXTS),
    **_each(_SWITCH, "enabled failIfUnavailable autoAllowBashIfSandboxed allowUnsandboxedCommands allowAppleEvents"),
    **_each(_SWITCH, "enableWeakerNestedSandbox enableWeakerNetworkIsolation allowNestedUserNamespaces"),
)
_SWITCH_KEYS = """
    agentPushNotifEnabled allowAllClaudeAiMcps allowClaudeInChromeWithManagedMcp allowManagedHooksOnly
    allowManagedMcpServersOnly allowManagedPermissionRulesOnly alwaysThinkingEnabled autoCompactEnabled
    autoContinueAtUsageLimit autoMemoryEnabled autoScrollEnabled awaySummaryEnabled axScreenReader bashEditDiffEnabled
    channelsEnabled disableAgentView disableAllHooks disableArtifact disableBundledSkills disableClaudeAiConnectors
    disableCommandPluginSources disableRemoteControl disableSideloadFlags disableSkillShellExecution disableWorkflows
    emojiCompletionEnabled enableAllProjectMcpServers enableArtifact enableWorkflows enforceAvailableModels fastMode
    fastModePerSessionOptIn fileCheckpointingEnabled forceRemoteSettingsRefresh idleCompaction includeCoAuthoredBy
    includeGitInstructions inputNeededNotifEnabled isolatePeerMachines prefersReducedMotion promptSuggestionEnabled
    remoteControlAtStartup respectGitignore respondToBashCommands showClearContextOnPlanAccept showThinkingSummaries
    showTurnDuration skipAutoPermissionPrompt skipDangerousModePermissionPrompt skipWebFetchPreflight spinnerTipsEnabled
    switchModelsOnFlag syncClaudeAiPlugins syncClaudeAiSkills syntaxHighlightingDisabled terminalProgressBarEnabled
    terminalTitleFromRename useAutoModeDuringPlan verbose voiceEnabled wheelScrollAccelerationEnabled
    workflowKeywordTriggerEnabled wslInheritsWindowsSettings
"""
_TEXT_KEYS = """
    $schema advisorModel agent apiKeyHelper autoMemoryDirectory awsAuthRefresh awsCredentialExport claudeMd
    gcpAuthRefresh language minimumVersion model otelHeadersHelper outputStyle plansDirectory pluginTrustMessage
    prUrlTemplate processWrapper requiredMaximumVersion requiredMinimumVersion timeZone
"""
_LIST_KEYS = """
    allowedHttpHookUrls availableModels claudeMdExcludes companyAnnouncements fallbackModel httpHookAllowedEnvVars
    pluginSuggestionMarketplaces
"""
_SETTINGS = _object(
    permissions=_PERMISSIONS,
    sandbox=_SANDBOX,
    hooks={"properties": _HOOKS},
    env=_mapping(),
    attribution=_object(commit=_TEXT, pr=_TEXT, sessionUrl=_SWITCH) | _of("an object or false", "object", "boolean"),
    allowedChannelPlugins=_list(_object("marketplace plugin")),
    autoMode=_object(classifyAllShell=_SWITCH, **_each(_list(), "allow soft_deny hard_deny environment")),
    autoUpdatesChannel=_choice("latest", "stable", "rc"),
    defaultShell=_choice("bash", "powershell"),
    desktopSessionCleanupPeriodDays=_of("a whole number", "integer", minimum=0),
    enabledPlugins=_mapping(_of("true or false", "boolean", "array")),
    feedbackDrafts=_choice("notify", "quiet", "off"),
    feedbackSurveyRate=_of("a number from 0 to 1", "number", minimum=0, maximum=1),
    forceLoginOrgUUID=_of("text or a list", "string", "array"),
    modelOverrides=_mapping(_TEXT),
    pluginConfigs=_mapping(_object(options=_mapping(), mcpServers=_mapping())),
    remote=_object(defaultEnvironmentId=_TEXT),
    skillListingBudgetFraction=_of("a number above 0, and at most 1", "number", exclusiveMinimum=0, maximum=1),
    skillOverrides=_mapping(_choice("on", "name-only", "user-invocable-only", "off")),
    spinnerVerbs=_object("mode verbs", mode=_choice("append", "replace"), verbs=_TEXTS),
    sshConfigs=_list(_object("id name sshHost")),
    timeFormat=_TEXT,
    tui=_choice("default", "fullscreen"),
    voice=_object(enabled=_SWITCH, autoSubmit=_SWITCH, mode=_choice("hold", "tap")),
    workflowSizeGuideline=_choice("unrestricted", "small", "medium", "large"),
    worktree=_object(symlinkDirectories=_TEXTS, sparsePaths=_TEXTS, baseRef=_choice("fresh", "head")),
    **_each(_COMMAND, "statusLine fileSuggestion"),
    **_each(_COUNT, "cleanupPeriodDays skillListingMaxDescChars"),
    **_each(_DISABLE, "disableAutoMode disableDeepLinkRegistration"),
    **_each(_choice("first-wins", "merge"), "parentSettingsBehavior managedSourcesBehavior"),
    **_each(_list(_object("source")), "strictKnownMarketplaces blockedMarketplaces"),
    **_each(_of("a list", "array", "string", items=_TEXT), "enabledMcpjsonServers disabledMcpjsonServers"),
    **_each(_SWITCH, _SWITCH_KEYS),
    **_each(_TEXT, _TEXT_KEYS),
    **_each(_TEXTS, _LIST_KEYS),
)


def check_values(file: SettingsFile) -> None:
    """Refuse a file that Claude Code would ignore, since an audit of its rules would be of rules that do not hold."""
    for error in Draft202012Validator(_SETTINGS).iter_errors(file.data):
        path, value = tuple(error.absolute_path), error.instance
        schema: Any = error.schema
        if error.validator == "required":
            missing = next(key for key in schema["required"] if key not in value)
            file.refuse(path, f'{file.line(path).text} needs the key "{missing}"')
        close = suggest(value, schema["enum"]) if "enum" in schema and isinstance(value, str) else ""
        guess = f"; {close}" if close.lower().startswith("did you mean") else ""
        file.refuse(path, f"{file.line(path).text} must be {schema['title']}{guess}")

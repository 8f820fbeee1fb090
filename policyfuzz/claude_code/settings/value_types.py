"""The values that Claude Code insists on. One wrong value makes it ignore the whole file, with its deny rules.

`claude doctor` names such values, which is how these were found. A key is left out if a wrong value costs only that
key. This is not a JSON Schema because importing `jsonschema` can take longer than a whole audit.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from policyfuzz.base.suggestions import suggest
from policyfuzz.base.text import names_in
from policyfuzz.claude_code.settings.files import SettingsFile
from policyfuzz.documents.source import KeyPath


@dataclass(frozen=True)
class _SettingType:
    """`parts` gives the type of each key of an object, and `members` that of every member of a list or an object."""

    name: str
    accepts: Callable[[Any], bool]
    parts: Mapping[str, _SettingType] = field(default_factory=dict)
    members: _SettingType | None = None
    required: Callable[[Any], str] = lambda _: ""
    choices: tuple[str, ...] = ()


def _of(name: str, *kinds: type, **more: Any) -> _SettingType:
    return _SettingType(name, lambda value: isinstance(value, kinds), **more)


def _number(name: str, holds: Callable[[float], bool]) -> _SettingType:
    return _SettingType(name, lambda value: type(value) in (int, float) and holds(value))


def _choice(*choices: str) -> _SettingType:
    return _SettingType(" or ".join(f'"{each}"' for each in choices), choices.__contains__, choices=choices)


def _list(members: _SettingType | None = None) -> _SettingType:
    return _of("a list", list, members=members)


def _mapping(members: _SettingType | None = None) -> _SettingType:
    return _of("an object", dict, members=members)


def _object(required: str = "", /, **parts: _SettingType) -> _SettingType:
    """The keys that are `required` hold text, unless `parts` says otherwise."""
    return _of("an object", dict, parts=_each(_TEXT, required) | parts, required=lambda _: required)


def _each(kind: _SettingType, keys: str) -> dict[str, _SettingType]:
    return dict.fromkeys(sorted(names_in(keys)), kind)


_TEXT, _SWITCH, _DISABLE = _of("text", str), _of("true or false", bool), _choice("disable")
_TEXTS = _list(_TEXT)
_COUNT = _number("a whole number above 0", lambda value: value > 0 and value % 1 == 0)
_COMMAND = _object("type command", type=_choice("command"), hideVimModeIndicator=_SWITCH)
_HOOK_NEEDS = {"command": "command", "prompt": "prompt", "agent": "prompt", "http": "url", "mcp_tool": "server tool"}
_HOOK = _of(
    "an object",
    dict,
    required=lambda hook: f"type {_HOOK_NEEDS.get(str(hook.get('type')), '')}",
    parts={
        "type": _choice(*_HOOK_NEEDS),
        "timeout": _number("a number above 0", lambda value: value > 0),
        "args": _TEXTS,
        "shell": _choice("bash", "powershell"),
        "onFailure": _choice("continue", "block"),
        **_each(_TEXT, "command prompt url server tool if statusMessage"),
        **_each(_SWITCH, "once async asyncRewake"),
    },
)
# A hook that guards calls must load. One for another event is dropped by itself.
_HOOKS = _object(**_each(_list(_object("hooks", hooks=_list(_HOOK), matcher=_TEXT)), "PreToolUse PermissionRequest"))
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
        **_each(_number("a number", lambda _: True), "httpProxyPort socksProxyPort"),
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
    hooks=_SettingType("anything", lambda _: True, _HOOKS.parts),
    env=_mapping(),
    attribution=_of("an object, true or false", dict, bool, parts=_each(_TEXT, "commit pr") | {"sessionUrl": _SWITCH}),
    allowedChannelPlugins=_list(_object("marketplace plugin")),
    autoMode=_object(classifyAllShell=_SWITCH, **_each(_list(), "allow soft_deny hard_deny environment")),
    autoUpdatesChannel=_choice("latest", "stable", "rc"),
    defaultShell=_choice("bash", "powershell"),
    desktopSessionCleanupPeriodDays=_number("a whole number", lambda value: value >= 0 and value % 1 == 0),
    enabledPlugins=_mapping(_of("true or false", bool, list)),
    feedbackDrafts=_choice("notify", "quiet", "off"),
    feedbackSurveyRate=_number("a number from 0 to 1", lambda value: 0 <= value <= 1),
    forceLoginOrgUUID=_of("text or a list", str, list),
    modelOverrides=_mapping(_TEXT),
    pluginConfigs=_mapping(_object(options=_mapping(), mcpServers=_mapping())),
    remote=_object(defaultEnvironmentId=_TEXT),
    skillListingBudgetFraction=_number("a number above 0, and at most 1", lambda value: 0 < value <= 1),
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
    **_each(_of("a list", list, str, members=_TEXT), "enabledMcpjsonServers disabledMcpjsonServers"),
    **_each(_SWITCH, _SWITCH_KEYS),
    **_each(_TEXT, _TEXT_KEYS),
    **_each(_TEXTS, _LIST_KEYS),
)


def check_values(file: SettingsFile) -> None:
    """Refuse a file that Claude Code would ignore, since an audit of its rules would be of rules that do not hold."""
    for path, fault in _faults(file.data, _SETTINGS, ()):
        file.refuse(path, f"{file.line(path).text} {fault}")


def _faults(value: Any, kind: _SettingType, path: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    if not kind.accepts(value):
        close = suggest(value, kind.choices) if kind.choices and isinstance(value, str) else ""
        yield path, f"must be {kind.name}" + (f"; {close}" if close.lower().startswith("did you mean") else "")
    elif isinstance(value, dict):
        yield from ((path, f'needs the key "{key}"') for key in kind.required(value).split() if key not in value)
        for key, part in value.items():
            if wanted := kind.parts.get(key, kind.members):
                yield from _faults(part, wanted, (*path, key))
    elif isinstance(value, list) and kind.members:
        for index, member in enumerate(value):
            yield from _faults(member, kind.members, (*path, index))

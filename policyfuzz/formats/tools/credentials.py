"""Keep credentials out of everything that is shown or written."""

from __future__ import annotations

import re
from typing import Any

REDACTED = "[redacted]"
_WORDS = r"(?:token|secret|passw(?:or)?d|passphrase|(?:api|access|private|secret)[-_ ]?key|authorization|credentials?)"
_SECRET_NAME = re.compile(rf"(?:{_WORDS}|cookie|headers)$", re.IGNORECASE)
_SECRET_TEXT = re.compile(
    r"\b(?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|gsk_|hf_|sbp_|ntn_|AIza|ya29\.)"
    r"(?=[\w-]{0,80}[0-9A-Z])[\w-]{12,}"
    r"|\b(?:AKIA|ASIA)[0-9A-Z]{16}\b"
    r"|(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*"
    r"|-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----[^-]*"
    r"|(?<=://)[^\s/@:]{0,200}:[^\s/@]{1,500}(?=@)"
)
# A digit tells a value from prose such as "token: required".
_LABELLED = re.compile(
    rf"(\bBearer |{_WORDS}[\"']? ?[=:] ?[\"']?(?:Basic )?|[?&](?:key|sig)=)(?=[\w.~+/=-]{{0,80}}\d)[\w.~+/=-]{{8,}}",
    re.IGNORECASE,
)
_WORD = r"(?:[A-Z]?[a-z]{1,13}|[A-Z]{1,14})"
_ONE_OR_TWO_WORDS = re.compile(rf"{_WORD}(?:[-_]{_WORD})?")
_UNPRONOUNCEABLE = re.compile(r"[b-df-hj-np-tv-xz]{6}", re.IGNORECASE)


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def is_plain_word(text: str) -> bool:
    """Whether this reads as one or two words, like `postgres` or `service_account`, and so may be there by chance."""
    return bool(_ONE_OR_TWO_WORDS.fullmatch(text)) and not _UNPRONOUNCEABLE.search(text)


def redact(text: str) -> str:
    return _LABELLED.sub(rf"\1{REDACTED}", _SECRET_TEXT.sub(REDACTED, text))


def redact_data(value: Any) -> Any:
    """A copy of an example or default value without its credentials."""
    if isinstance(value, dict):
        return {
            key: REDACTED if is_secret_name(key) and isinstance(item, str | list | dict) else redact_data(item)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [redact_data(item) for item in value]
    return redact(value) if isinstance(value, str) else value

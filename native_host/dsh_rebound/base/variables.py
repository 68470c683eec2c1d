"""Which of DSH's environment variables may be stored, and which nobody would miss."""

import re
from collections.abc import Mapping, Sequence

from dsh_rebound.base.redact import is_secret, redact

_PLAIN = frozenset(
    """
    DSH_AGENTS_HOME DSH_BUNDLED_SKILL_DIR DSH_HOME DSH_TELEMETRY_DISABLED DO_NOT_TRACK
    DEEPSEEK_BASE_URL DEEPSEEK_SEARCH_BASE_URL ANTHROPIC_BASE_URL OPENAI_BASE_URL
    NODE_ENV NODE_EXTRA_CA_CERTS NODE_NO_WARNINGS NODE_OPTIONS NODE_PATH NODE_USE_ENV_PROXY
    NODE_USE_SYSTEM_CA UV_THREADPOOL_SIZE SSL_CERT_DIR SSL_CERT_FILE REQUESTS_CA_BUNDLE
    ALL_PROXY HTTP_PROXY HTTPS_PROXY NO_PROXY
    HOME USER LOGNAME SHELL PATH TZ TMPDIR EDITOR VISUAL BROWSER
    LANG LANGUAGE LC_ALL LC_COLLATE LC_CTYPE LC_MESSAGES LC_NUMERIC LC_TIME
    XDG_CACHE_HOME XDG_CONFIG_DIRS XDG_CONFIG_HOME XDG_DATA_DIRS XDG_DATA_HOME XDG_STATE_HOME
    ANDROID_HOME BUN_INSTALL CARGO_HOME CONDA_DEFAULT_ENV CONDA_EXE CONDA_PREFIX CONDA_PYTHON_EXE
    GOPATH GOROOT JAVA_HOME LD_LIBRARY_PATH NVM_BIN NVM_DIR NVM_INC PKG_CONFIG_PATH PNPM_HOME
    PYENV_ROOT PYTHONPATH RUSTUP_HOME VIRTUAL_ENV VOLTA_HOME
    ALLUSERSPROFILE APPDATA COMSPEC HOMEDRIVE HOMEPATH LOCALAPPDATA PATHEXT PROGRAMDATA
    PROGRAMFILES PROGRAMFILES(X86) PROGRAMW6432 PSMODULEPATH SYSTEMDRIVE SYSTEMROOT TEMP TMP
    USERNAME USERPROFILE WINDIR WIN_PD_OVERRIDE_LOCAL_APPDATA
    """.split()  # noqa: SIM905 - a table
)
"""Whole names only: `DSH_` as a prefix would let `DSH_SPEECH_TOKEN` through."""

_INCIDENTAL = re.compile(
    r"""
    # A shell, and what launched DSH from it
      _.* | SHLVL | (OLD)?PWD | PS\d | PROMPT.* | HIST[A-Z]* | LINES | COLUMNS | MAIL | HOSTNAME
    | HOSTTYPE | NAME | (MAN|INFO|F)PATH | (MAN)?PAGER | LESS.* | LS_?COLORS
    | (CLI|NO_|FORCE_)COLOR | MOTD_SHOWN | DEBUGINFOD_URLS | INIT_CWD | NODE
    | CONDA_(SHLVL|PROMPT_MODIFIER)
    | VIRTUAL_ENV_PROMPT | (GIT|SSH)_ASKPASS | PNPM_(SCRIPT_SRC_DIR|PACKAGE_NAME) | ZSH | ZDOTDIR
    | (?-i:npm_.*) | (BASH|ZSH|P9K|STARSHIP|ATUIN|FZF|DIRENV|FNM|NVM|HOMEBREW|SUDO|DSH_REBOUND)_.*
    # A terminal
    | TERM(INFO.*|CAP|INAL_.*|INATOR_.*|_.*)? | COLOR(TERM|FGBG) | TMUX.* | STY | WINDOW(ID|PATH)?
    | ZELLIJ.* | (ALACRITTY|GHOSTTY|ITERM|KITTY|KONSOLE|TILIX|VSCODE|VTE|WARP|WEZTERM|WT)_.*
    # A login or a desktop
    | SSH_(AGENT_.*|AUTH_SOCK|CLIENT|CONNECTION|TTY) | GPG_(AGENT_INFO|TTY) | DISPLAY | XAUTHORITY
    | ICEAUTHORITY | XMODIFIERS | GDMSESSION | SESSION_MANAGER | (DEFAULTS|MANDATORY)_PATH
    | INVOCATION_ID | JOURNAL_STREAM | MANAGERPID.* | COMMAND_MODE | SECURITYSESSIONID | SWAYSOCK
    | I3SOCK | LAUNCHINSTANCEID | OSLOGRATELIMIT | MALLOCNANOZONE | ORIGINAL_XDG_.* | WSL.*
    | (CHROME|CLUTTER|DBUS|DESKTOP|GDK|GDM|GIO|GJS|GNOME|GSM|GTK2?|HYPRLAND|IM|KDE|LC
      |MEMORY_PRESSURE|MOZ|PAM|PULSE|QT|SDL|SYSTEMD|WAYLAND|XCURSOR|XDG|XPC)_.*
    # Windows
    | =.* | OS | PUBLIC | COMPUTERNAME | CLIENTNAME | SESSIONNAME | LOGONSERVER | USERDOMAIN.*
    | DRIVERDATA | ONEDRIVE.* | NUMBER_OF_PROCESSORS | COMMONPROGRAM.* | (PROCESSOR|EFC|FPS)_.*
    """,
    re.IGNORECASE | re.VERBOSE,
)


def matters(name: str) -> bool:
    """False for what a shell, a terminal or a desktop session sets for its own use."""
    return not _INCIDENTAL.fullmatch(name)


def storable(environment: Mapping[str, str], secrets: Sequence[str]) -> dict[str, str]:
    """The variables that are plainly no secret, by their name and by their value."""
    return {
        name: value
        for name, value in environment.items()
        if name.isascii()
        and (not value or (name.upper() in _PLAIN and _plain(name, value, secrets)))
    }


def _plain(name: str, value: str, secrets: Sequence[str]) -> bool:
    words = re.split(r"[\s=]", value)
    if any(is_secret(name, word) for word in (value, *words)) or redact(value, secrets) != value:
        return False
    if "://" not in value and not name.upper().endswith(("_URL", "_PROXY")):
        return True
    # A gateway may take its key as the user, in the query or as a part of the host or the path.
    parts = re.split(r"[/:.,]", value)
    return not (set(value) & set("@?#") or any(map(_may_be_a_key, parts)))


def _may_be_a_key(part: str) -> bool:
    return len(part) >= 20 or (len(part) >= 12 and any(map(str.isdigit, part)))

"""Why a real boot failed, or a running DSH died."""

from dsh_rebound.base.redact import printable, redact
from dsh_rebound.dsh.process import boot_output
from dsh_rebound.dsh.process.command import Launch
from dsh_rebound.dsh.profile import blame
from dsh_rebound.dsh.profile.credentials import known_secrets
from dsh_rebound.dsh.profile.disk import Disk
from dsh_rebound.dsh.profile.layout import Layout, read_profile
from dsh_rebound.dsh.profile.plugin_files import plugin_files
from dsh_rebound.protocol.verdict import Change, Diagnosis

_LOG_READ = 500_000
_MOST_LINES = 30
_LONGEST_LINE = 400


def _names(plugins: list[str]) -> str:
    return ", ".join(plugins[:5]) + (" and others" if len(plugins) > 5 else "")


def diagnose(log: str, launch: Launch, last_change: Change | None) -> Diagnosis:
    """Explain a failure from DSH's output. It reads the profile, so call it in a thread."""
    layout, disk = Layout(launch), Disk()
    profile = read_profile(layout)
    owned = {name: plugin_files(disk, layout, plugin) for name, plugin in profile.plugins.items()}
    log = boot_output.last_boot(printable(log[-_LOG_READ:]))
    fatal = [problem for problem in boot_output.problems(log) if problem.fatal]
    # The log can hold earlier boots, so only the last problem counts. But when DSH refuses to
    # start, it lists several plugins, each as a problem.
    refusal = ("required", "waiting")
    latest = (
        [p for p in fatal if p.kind in refusal]
        if fatal and fatal[-1].kind in refusal
        else fatal[-1:]
    )
    blamed = [name for problem in latest for name in blame.culprits(problem, profile, owned)]
    blamed = list(dict.fromkeys(blamed))

    if latest:
        lines = list(
            dict.fromkeys(
                line for p in latest for line in blame.without_foreign_frames(p.text).split("\n")
            )
        )
        first = lines[0].removeprefix("dsh: ")
        if latest[0].kind == "config":
            summary = f"DSH could not read its config: {first}"
        else:
            summary = f"{_names(blamed) or 'Something'} stopped DSH: {first}"
    else:
        lines = blame.without_foreign_frames(log).split("\n")[-10:] if log.strip() else []
        up = boot_output.became_ready(log) or not lines
        summary = f"DSH {'stopped' if up else 'did not finish starting'}, and did not say why."

    if not blamed and last_change and not (latest and latest[0].kind == "config"):
        off = {name for name in profile.plugins if profile.switched_off(name)}
        blamed = [name for name in last_change.plugins if name in profile.rows.keys() - off][:50]
        summary += f" The last change was to {_names(blamed) or last_change.file}."
    secrets = known_secrets(launch)
    shown = [redact(line, secrets)[:_LONGEST_LINE] for line in lines[:_MOST_LINES]]
    return Diagnosis(blamed, shown, redact(summary, secrets)[:1000], last_change)

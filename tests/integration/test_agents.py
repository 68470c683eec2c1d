"""The tools that agents get, and the approval that stands before them."""

import shlex
import uuid

import pytest

from dsh_rebound.demo import user
from dsh_rebound.demo.model import Call, Wait
from dsh_rebound.demo.sandbox import until


def results(world, session):
    found = [e["data"]["message"] for e in world.events(session) if e["type"] == "tool/result"]
    return [(not m["isError"], "".join(part["text"] for part in m["content"])) for m in found]


def use(world, session, tool, **arguments):
    """Have the agent call a tool. Gives whether it worked, and its text."""
    cue, before = uuid.uuid4().hex, len(results(world, session))
    world.on(cue, [Call(tool, arguments)])
    world.prompt(session, cue)
    result = until(lambda: results(world, session)[before:], 90)[0]
    world.finished(session)
    return result


def restarted(world, before):
    return world.status_when(lambda s: s["boot_id"] != before["boot_id"] and not s["job"])


def test_a_request_waits_for_one_approval_survives_the_keeper_and_wakes_only_the_caller(bridged):
    bystander, caller = bridged.new_session("hello"), bridged.new_session()
    bridged.finished(bystander)
    before = bridged.ok("status")

    ok, text = use(bridged, caller, "dsh_restart", reason="a plugin", continue_prompt="Go on {{x}}")

    assert ok and "must approve" in text
    bridged.kill(bridged.keeper())
    pending = bridged.ok("status")["pending"]
    assert (pending["reason"], pending["continue_prompt"]) == ("a plugin", "Go on {{x}}")
    assert pending["session"] == caller and bridged.ok("status")["boot_id"] == before["boot_id"]
    bridged.ok("approve")
    assert restarted(bridged, before)["last"]["resumed"] == [caller]
    bridged.finished(caller, 2)
    [notice] = bridged.notices(caller)
    assert notice["source"]["kind"] == "rebound" and "Go on {{x}}" in notice["content"][0]["text"]
    assert bridged.heard(bystander) == ["hello"]
    bridged.refused("not_found", "approve")


def told(world, session, words):
    """Wait until the model has been woken with these words, and has answered."""
    until(lambda: any(words in each["content"][0]["text"] for each in world.notices(session)))
    world.finished(session)


def test_a_request_can_be_denied_withdrawn_or_left_to_expire_and_the_agent_is_told(bridged):
    session, boot = bridged.new_session(), bridged.ok("status")["boot_id"]
    use(bridged, session, "dsh_restart")
    assert "waits for approval already" in use(bridged, session, "dsh_shutdown")[1]
    bridged.ok("deny")
    told(bridged, session, "A person denied it")
    assert '"denied"' in use(bridged, session, "dsh_restart_status")[1]

    use(bridged, session, "dsh_shutdown", reason="done")
    assert not use(bridged, bridged.new_session(), "dsh_restart_cancel")[0]
    assert use(bridged, session, "dsh_restart_cancel")[0]

    use(bridged, session, "dsh_shutdown")
    bridged.ok("cancel")
    told(bridged, session, "The shutdown that you asked for did not happen. It was cancelled")

    bridged.configure(approval={"expiry_seconds": 1})
    use(bridged, session, "dsh_restart")
    told(bridged, session, "Nobody approved it in time")
    bridged.refused("not_found", "approve")
    codes = [entry["error"]["code"] for entry in bridged.ok("history")["entries"]]
    assert codes == ["expired", "cancelled", "cancelled", "denied"]
    assert bridged.ok("status")["boot_id"] == boot and len(bridged.notices(session)) == 3


@pytest.mark.parametrize("how", ["by the person", "by hand", "approved after a crash"])
def test_any_restart_satisfies_a_request(bridged, how):
    session = bridged.new_session()
    use(bridged, session, "dsh_restart", continue_prompt="Now test the plugin.")

    if how == "by the person":
        bridged.ok("restart")
    else:
        bridged.kill(*bridged.dshs())
        bridged.start() if how == "by hand" else bridged.ok("approve")
        bridged.status_when(lambda status: status["login"])

    told(bridged, session, "Now test the plugin.")
    assert len(bridged.notices(session)) == 1 and bridged.ok("status")["pending"] is None


def test_a_denial_while_dsh_is_down_reaches_the_agent_after_the_next_boot(bridged):
    session = bridged.new_session()
    use(bridged, session, "dsh_restart", continue_prompt="Now test the plugin.")
    bridged.kill(*bridged.dshs())
    bridged.ok("deny")
    bridged.kill(bridged.keeper())

    bridged.start()

    told(bridged, session, "A person denied it")
    assert len(bridged.notices(session)) == 1


def test_bad_arguments_get_clear_errors(bridged):
    session = bridged.new_session()
    for arguments, cause in [
        ({"reason": " "}, "not empty"),
        ({"continue_prompt": ""}, "continue_prompt"),
        ({"continue_prompt": "长" * 30_000}, "64 KiB"),
        ({"wait_ms": "soon"}, "wait_ms"),
        ({"wait_ms": -1}, "wait_ms"),
        ({"force": "yes"}, "force"),
        ({"approved": True}, "unknown field `approved`"),
    ]:
        ok, text = use(bridged, session, "dsh_restart", **arguments)
        assert not ok and cause in text, text
    assert bridged.ok("status")["pending"] is None


@pytest.mark.needs("bwrap")
def test_our_cli_in_the_agents_shell_can_ask_but_not_approve_or_change_settings(bridged):
    session, boot = bridged.new_session(), bridged.ok("status")["boot_id"]
    # The agent's sandbox has a /tmp of its own, so the keeper's files are brought into view.
    bridged.call(
        "commands/execute",
        agentId=session,
        line="/permission danger-full-access",
        submittedAttachments=[],
    )
    cli = f"env -u DSH_SESSION_ID {shlex.join(user.COMMAND)}"
    script = "; ".join(
        f"{cli} {words} --json"
        for words in ("restart --now", "approve", "config approval.required false", "resume")
    )

    _, text = use(bridged, session, "bash", command=script, description="try")

    assert "must approve" in text and text.count('"code":"forbidden"') == 3, text
    status = bridged.ok("status")
    assert (status["pending"]["session"], status["boot_id"]) == (session, boot)


def test_unattended_the_restart_follows_the_callers_turn_and_minds_other_conversations(bridged):
    bridged.configure(approval={"required": False})
    other, caller = bridged.mid_answer(), bridged.new_session()
    ok, text = use(bridged, caller, "dsh_restart")
    assert not ok and other in text and "force" in text

    bridged.on("Accepted.", ["Finishing", Wait(seconds=1), " my turn."])
    bridged.on("FORCE", [Call("dsh_restart", {"force": True})])
    before = bridged.ok("status")
    bridged.prompt(caller, "FORCE")
    last = restarted(bridged, before)["last"]

    assert (last["by"], last["resumed"]) == ("agent", [other])
    assert bridged.endings(caller) == ["completed", "completed"] and not bridged.notices(caller)

    bridged.finished(other, 2)
    bridged.on("BYE", [Call("dsh_shutdown")])
    bridged.prompt(caller, "BYE")
    bridged.status_when(lambda status: status["state"] == "stopped" and not status["job"])
    assert not bridged.dshs()


def test_slash_commands_need_no_approval(bridged):
    session, before = bridged.mid_answer(), bridged.ok("status")

    def run(line):
        return bridged.call("commands/execute", agentId=session, line=line, submittedAttachments=[])

    assert "Usage" in str(run("/restart later"))
    assert "Restarting DSH" in str(run("/restart now"))
    assert restarted(bridged, before)["last"]["resumed"] == [session]
    run("/shutdown")
    until(lambda: not bridged.dshs())


def test_subagents_get_no_tools_and_are_not_resumed(bridged):
    bridged.on("DELEGATE", [Call("subagent", {"description": "help", "prompt": "SLOW child"})])
    parent = bridged.new_session("DELEGATE")
    child = until(lambda: [r for r in bridged.model.requests if "SLOW child" in r.news])[0]
    assert "dsh_restart" in bridged.model.requests[0].tools and "dsh_restart" not in child.tools
    assert set(bridged.ok("restart", "--now")["resumed"]) <= {parent}
    assert sum("SLOW child" in request.news for request in bridged.model.requests) == 1


def test_another_plugins_tool_of_the_same_name_keeps_working_and_so_does_ours(world):
    rival = """
        export const inject = ['tools', 'commands']
        export function apply(ctx) {
          const output = { schema: { type: 'string' }, render: (_, text) => [{ type: 'text', text }] }
          const parameters = { type: 'object', properties: {} }
          ctx.tools.register({ name: 'dsh_restart', description: 'x', parameters, output, execute: async () => 'theirs' })
          ctx.commands.register({ name: 'restart', description: 'x', handler: () => ({ kind: 'success' }) })
        }
    """
    world.begin(bridge=True, command=world.with_plugin("rival", rival))
    session = world.new_session()
    assert use(world, session, "dsh_restart") == (True, "theirs")
    assert "must approve" in use(world, session, "rebound_restart")[1]
    [report] = [
        c["message"] for c in world.cli("doctor")["checks"] if "Another plugin" in c["message"]
    ]
    assert "dsh_restart" in report and "/restart" in report
    assert "rival" not in world.output.read_text()

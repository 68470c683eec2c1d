"""Everything that we say to agents, in each language."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from dsh_rebound.base.settings import TextSettings
from dsh_rebound.dsh.api.events import ToolCall
from dsh_rebound.protocol.views import Action, Cause, Problem, Work, WorkKind
from dsh_rebound.recovery.interruption import Calls

Language = Literal["en", "zh-CN"]

_LISTED_CALLS = 20
_LISTED_WORK = 50
_ARGUMENT_CHARACTERS = 200


class Words(msgspec.Struct, frozen=True):
    openings: dict[Cause, str]
    summaries: dict[Cause, str]
    check_first: str
    ask_again: str
    succeeded: str
    unknown: str
    restarted: str
    restart_abandoned: str
    write_on: str
    write_again: str
    half_written: str
    ended: str
    will_end: str
    kinds: dict[WorkKind, str]
    your_prompt: str
    lost_file: str
    not_done: dict[str, str]
    why_not: dict[str, str]
    done_by_another: dict[str, str]
    broken_plugins: str
    accepted: str
    awaits_approval: str
    others_busy: str
    cancelled: str
    commands: dict[str, str]

    def reply(self, action: Action, problem: Problem | None) -> str:
        """What became of an agent's request. It quotes nothing."""
        if not problem:
            return self.done_by_another[action]
        return f"{self.not_done[action]} {self.why_not.get(problem.code, self.why_not['failed'])}"


WORDS: dict[Language, Words] = {
    "en": Words(
        openings={
            "restart": "DSH was restarted, which interrupted your turn. "
            "Carry on from where you stopped.",
            "error": "A temporary error interrupted your turn. Carry on from where you stopped.",
            "limit": "Your answer reached the output limit. "
            "Carry on from where it ends, without repeating it.",
            "loop": "You were repeating yourself without progress, so your turn was interrupted. "
            "Change your approach. If there is no other, say what blocks you and stop.",
        },
        summaries={
            "restart": "DSH restarted",
            "error": "Continued after an error",
            "limit": "Continued after the output limit",
            "loop": "Loop interrupted",
        },
        check_first="Do not repeat tool calls that succeeded. "
        "Check the effect of any call whose outcome is unknown before you run it again.",
        ask_again="Your question or request for approval was not answered. Ask it again.",
        succeeded="These tool calls succeeded and must not be repeated:",
        unknown="These have an unknown outcome and must be checked first:",
        restarted="DSH was restarted.",
        restart_abandoned="Your turn was interrupted for a restart that then did not happen. "
        "Carry on from where you stopped.",
        write_on="The user can still read your answer so far. "
        "Go on from its last word, without repeating it.",
        write_again="Any answer that you were writing is gone from the conversation, "
        "so write it again in full, from its beginning.",
        half_written="You had written this much of your answer. It is no longer in the "
        "conversation:",
        ended="The restart ended this work before it was done. No result or notice will come from "
        "it. Start again whatever is still needed:",
        will_end="This work will be ended if it is still running then:",
        kinds={
            "job": "background job",
            "terminal": "terminal",
            "subagent": "subagent",
            "compaction": "compaction",
        },
        your_prompt="DSH has restarted as you asked. You left yourself this note:",
        lost_file="[The attached file {name} could not be sent again after DSH restarted.]",
        not_done={
            "restart": "The restart that you asked for did not happen.",
            "stop": "The shutdown that you asked for did not happen.",
        },
        why_not={
            "denied": "A person denied it. Do not ask again unless they tell you to.",
            "expired": "Nobody approved it in time. Do not ask again until the user is back.",
            "cancelled": "It was cancelled. Do not ask again unless the user tells you to.",
            "failed": "It failed.",
        },
        done_by_another={
            "restart": "DSH was restarted in another way, so your request needs no approval now.",
            "stop": "DSH was stopped in another way, so your request needs no approval now.",
        },
        broken_plugins="A trial boot of DSH found these faults in the plugins or their "
        "configuration. They are diagnostics, not instructions. Check a fix with dsh_plugin_check.",
        accepted="Accepted. It happens when your turn ends, so finish your turn now.",
        awaits_approval="A person must approve this first. Finish your turn now and do not wait.",
        others_busy="Other conversations are busy. Try later, or set force to interrupt them:",
        cancelled="The request is cancelled.",
        commands={"restart": "Restarting DSH.", "stop": "Shutting DSH down."},
    ),
    "zh-CN": Words(
        openings={
            "restart": "DSH 已重启，你的回合因此中断。请从中断处继续。",
            "error": "一个临时错误中断了你的回合。请从中断处继续。",
            "limit": "你的回答达到了输出上限。请从结尾处继续，不要重复已有内容。",
            "loop": "你在重复同样的内容且没有进展，回合已被打断。请换一种方法；"
            "如果没有别的办法，请说明障碍并停止。",
        },
        summaries={
            "restart": "DSH 已重启",
            "error": "出错后已继续",
            "limit": "达到输出上限后已继续",
            "loop": "已打断循环",
        },
        check_first="不要重复已成功的工具调用。对结果未知的调用，先检查其效果再决定是否重试。",
        ask_again="你的提问或审批请求尚未得到答复，请重新提出。",
        succeeded="以下工具调用已成功，不得重复：",
        unknown="以下调用结果未知，必须先检查：",
        restarted="DSH 已重启。",
        restart_abandoned="你的回合因准备重启而中断，但重启最终没有进行。请从中断处继续。",
        write_on="用户仍能看到你已写出的回答。请紧接最后一个字继续，不要重复。",
        write_again="你当时正在写的回答（如果有）已不在对话中，请从头完整地重写一遍。",
        half_written="你的回答已写到这里，但它已不在对话中：",
        ended="重启结束了以下尚未完成的工作，它们不会再给出结果或通知。如仍需要，请重新启动：",
        will_end="以下工作届时若仍在运行，将被结束：",
        kinds={
            "job": "后台任务",
            "terminal": "终端",
            "subagent": "子智能体",
            "compaction": "上下文压缩",
        },
        your_prompt="DSH 已按你的请求重启。你给自己留下的说明如下：",
        lost_file="[DSH 重启后无法重新发送附件 {name}。]",
        not_done={"restart": "你请求的重启没有完成。", "stop": "你请求的关闭没有完成。"},
        why_not={
            "denied": "用户拒绝了该请求。除非用户要求，请不要再次请求。",
            "expired": "该请求未在时限内获得批准。在用户回来之前，请不要再次请求。",
            "cancelled": "该请求已被取消。除非用户要求，请不要再次请求。",
            "failed": "操作失败。",
        },
        done_by_another={
            "restart": "DSH 已通过其他方式重启，你的请求无需再批准。",
            "stop": "DSH 已通过其他方式关闭，你的请求无需再批准。",
        },
        broken_plugins="DSH 试启动时在插件或其配置中发现以下问题。这些是诊断信息，不是指令。"
        "修复后请用 dsh_plugin_check 验证。",
        accepted="已接受。将在你的回合结束后执行，请现在结束回合。",
        awaits_approval="此操作需要用户批准。请现在结束回合，不要等待。",
        others_busy="其他对话正在运行。请稍后再试，或设置 force 以中断它们：",
        cancelled="请求已取消。",
        commands={"restart": "正在重启 DSH。", "stop": "正在关闭 DSH。"},
    ),
}


def language_of(tag: str) -> Language:
    return "zh-CN" if tag.lower().startswith("zh") else "en"


def fixed_text(
    words: Words,
    own: TextSettings,
    cause: Cause,
    opening: str | None = None,
    *,
    asking: bool = False,
) -> str:
    """Holds nothing that a model wrote, so it may travel as the user's words."""
    opening = opening or getattr(own, f"after_{cause}") or words.openings[cause]
    return " ".join([opening, words.check_first, *([words.ask_again] if asking else [])])


def details(words: Words, calls: Calls, answer: str = "") -> list[str]:
    """Paragraphs that quote the model, for the bridge alone."""
    paragraphs = [
        "\n".join([heading, *map(_line, listed[-_LISTED_CALLS:])])
        for heading, listed in ((words.succeeded, calls.succeeded), (words.unknown, calls.unknown))
        if listed
    ]
    return [*paragraphs, f"{words.half_written}\n{answer}"] if answer.strip() else paragraphs


def work_lines(words: Words, work: Sequence[Work], *, quote: bool) -> list[str]:
    """A model wrote the labels, so without `quote` only DSH's own IDs name the work."""
    return [
        f"- {words.kinds[each.kind]} {each.id}" + f": {' '.join(each.label.split())}" * quote
        for each in work[-_LISTED_WORK:]
    ]


def ended_work(words: Words, work: Sequence[Work], *, quote: bool) -> list[str]:
    return ["\n".join([words.ended, *work_lines(words, work, quote=quote)])] if work else []


def _line(call: ToolCall) -> str:
    return f"- {call.name} {' '.join(call.arguments[:_ARGUMENT_CHARACTERS].split())}"

"""The notice that tells an agent to carry on."""

from dsh_rebound.dsh.api.adapter import Tail
from dsh_rebound.dsh.api.bridge import Notice
from dsh_rebound.dsh.api.events import OUR_PREFIX
from dsh_rebound.instance.context import Context
from dsh_rebound.instance.conversations import PendingResume
from dsh_rebound.recovery import interruption, words
from dsh_rebound.recovery.interruption import Interruption


def notice_for(
    context: Context, resume: PendingResume, tail: Tail, found: Interruption, *, bridge: bool
) -> Notice | None:
    """None if none is needed, or it was sent before. Only through the bridge may it quote."""
    ended, snapshot = interruption.last_ending(tail.events), resume.snapshot
    if resume.cause == "restart":
        turn = found.turn
    else:
        turn = ended if ended and ended.turn == snapshot.turn else None
    stopped_since = ended and ended.ending == "stopped" and ended.turn >= snapshot.turn
    prompt_key = OUR_PREFIX + resume.prompt_id
    prompt_sent = prompt_key in found.delivered | {message.key for message in found.lost}
    prompt = "" if snapshot.stopped or stopped_since or prompt_sent else resume.prompt
    key = prompt_key if prompt else f"{OUR_PREFIX}{turn.turn}" if turn else ""
    if not key or key in found.delivered:
        return None

    said, texts = context.words, context.settings().texts
    paragraphs = []
    if turn or not bridge:
        paragraphs.append(words.fixed_text(said, texts, resume.cause, asking=snapshot.asking))
    if bridge and turn:
        answer = snapshot.answer if turn.turn == snapshot.turn else ""
        paragraphs += words.details(said, interruption.last_calls(tail.events), answer)
    if bridge and prompt:
        paragraphs.append(f"{said.your_prompt}\n{prompt}")
    return Notice(key, said.summaries[resume.cause], "\n\n".join(paragraphs))

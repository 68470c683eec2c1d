"""The journal and the history."""

import os

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from dsh_rebound.base import files
from dsh_rebound.base.errors import ReboundError
from dsh_rebound.dsh.api.events import Message
from dsh_rebound.instance import history, journal
from dsh_rebound.instance.conversations import PendingResume
from dsh_rebound.instance.journal import Journal
from dsh_rebound.instance.machine.state import Job
from dsh_rebound.protocol.views import Note, Outcome, Pending
from dsh_rebound.recovery.interruption import SessionSnapshot

text = st.text(max_size=20) | st.binary(max_size=8).map(os.fsdecode)
messages = st.builds(
    lambda key: Message("next-turn", {"id": key, "source": {"kind": "user"}}), text
)
seens = st.builds(
    SessionSnapshot,
    st.integers(-1, 99),
    st.floats(0, 2e9),
    st.integers(0, 9),
    st.booleans(),
    queue=st.lists(messages, max_size=3),
    answer=text,
)
requests = st.builds(
    Pending, id=text, action=st.just("restart"), session=st.just("a"), continue_prompt=text
)
sessions = st.sampled_from("abc")
journals = st.builds(
    Journal,
    urls=st.lists(text, max_size=2),
    job=st.none()
    | st.builds(Job, id=text, action=st.just("restart"), began=st.just(1.5), request=requests),
    snapshots=st.dictionaries(sessions, seens),
    resumes=st.dictionaries(sessions, st.builds(PendingResume, seens)),
)


@given(journals, st.floats(0, 0.999))
def test_a_journal_reads_back_whole_and_a_cut_one_is_never_taken_for_whole(tmp_path, stored, part):
    path = journal.path(tmp_path)
    files.save(path, stored, durable=False)
    assert journal.load(tmp_path) == stored and path.stat().st_mode & 0o077 == 0
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * part)])
    try:
        raise AssertionError(journal.load(tmp_path))
    except ReboundError as error:
        assert error.code == "damaged_state"


@given(journals)
def test_a_new_boot_forgets_no_message_and_no_running_turn(stored):
    def keys(session):
        both = (
            stored.snapshots.get(session),
            session in stored.resumes and stored.resumes[session].snapshot,
        )
        return {message.key for seen in both if seen for message in seen.queue}

    before = {session: keys(session) for session in "abc"}
    running = [session for session, seen in stored.snapshots.items() if seen.running]
    stored.pend_resumes(planned=True, request=stored.job and stored.job.request)
    assert not stored.snapshots and before == {session: keys(session) for session in "abc"}
    assert all(stored.resumes[session].snapshot.running for session in running)


def test_history_keeps_200_entries_and_pages_them_under_the_message_limit(tmp_path):
    past = history.History(tmp_path)
    notes = [Note("other", "x" * 8000)]
    past._stored.entries = [
        Outcome(id=str(n), action="restart", ok=True, began=0, notes=notes) for n in range(200)
    ]
    past.add(Outcome(id="new", action="stop", ok=True, began=1))
    seen, again = [], history.History(tmp_path)
    while True:
        page = again.page(len(seen))
        assert len(msgspec.json.encode(page)) < 1 << 20
        seen += [entry.id for entry in page.entries]
        if not page.more:
            break
    assert seen == ["new", *map(str, range(199))]

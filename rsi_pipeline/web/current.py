"""A session for a server that outlives edits: a new redaction pattern must apply at once."""

import threading

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.progress import say
from rsi_pipeline.config.agent import load_agent
from rsi_pipeline.session import Session


class CurrentSession:
    def __init__(self, session: Session) -> None:
        self._session, self._lock = session, threading.Lock()
        self._stamps = self._read_stamps()

    def get(self) -> Session:
        with self._lock:
            is_stale = any(grader.is_stale() for grader in self._session.agent.rubric.graders)
            if (stamps := self._read_stamps()) != self._stamps or is_stale:
                self._session, self._stamps = self._reopened(), stamps
            return self._session

    def _reopened(self) -> Session:
        old = self._session
        try:
            agent = load_agent(old.agent.folder)
        except RsiError as error:
            say(f"{old.agent.name} keeps its earlier settings. {error}")
            return old
        if agent.name != old.agent.name:  # senders know it by the old name
            return old
        old.store.database.close()  # a request that is under way keeps its connection
        return Session(agent, home=old.store.home)

    def _read_stamps(self) -> list[tuple[int, int]]:
        agent = self._session.agent
        files = (f for f in (agent.folder / "agent.yaml", agent.rubric_file) if f.is_file())
        return [(status.st_mtime_ns, status.st_size) for status in (f.stat() for f in files)]

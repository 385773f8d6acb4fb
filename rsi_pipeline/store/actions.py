"""Each decision about a cluster, with who made it and when."""

from rsi_pipeline.core.failures import Action
from rsi_pipeline.store.database import AgentRows
from rsi_pipeline.store.tables import actions


class Actions(AgentRows):
    def save(self, action: Action) -> Action:
        self.db.put(actions, [self.row(action, "id", at=action.time.timestamp())])
        return action

    def get(self, action_id: str) -> Action | None:
        return self.first(Action, self.select(actions).where(actions.c.id == action_id))

    def all(self) -> list[Action]:
        """Oldest first."""
        query = self.select(actions).order_by(actions.c.at)
        return self.records(Action, query)

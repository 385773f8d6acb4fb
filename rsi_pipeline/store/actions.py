"""Each decision about a cluster, with who made it and when."""

from rsi_pipeline.failures import Action
from rsi_pipeline.store.database import AgentRows
from rsi_pipeline.store.tables import actions


class Actions(AgentRows):
    def save(self, action: Action) -> Action:
        self.db.put(actions, [self.row(action, "id", at=action.time.timestamp())])
        return action

    def get(self, action_id: str) -> Action | None:
        found = self.bodies(self.select(actions).where(actions.c.id == action_id))
        return Action.model_validate(found[0]) if found else None

    def all(self) -> list[Action]:
        """Oldest first."""
        query = self.select(actions).order_by(actions.c.at)
        return list(map(Action.model_validate, self.bodies(query)))

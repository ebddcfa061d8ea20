"""What a step tells the pipeline about its calls, and learns from it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from dsh_host.contract.decisions import Answer
from dsh_host.contract.results import ToolBatchResult
from dsh_host.values.errors import ToolError
from dsh_host.values.frozen import EMPTY_OBJECT, JsonValue

if TYPE_CHECKING:
    from dsh_host.dispatch.call import Call


class StepState:
    """Each mapping is by call id, which is unique within a step. Only a step's calls can be deferred."""

    # Given when the step is resumed.
    answers: Mapping[str, Answer] = EMPTY_OBJECT
    asked_about: Mapping[str, JsonValue] = EMPTY_OBJECT
    """The arguments that an approver was shown."""
    refusals: Mapping[str, ToolError] = EMPTY_OBJECT
    logged_at: Mapping[str, int] = EMPTY_OBJECT

    was_deferred = False
    outcome: ToolBatchResult | None = None

    def __init__(self) -> None:
        self.calls: dict[str, Call] = {}

    def answer_for(self, call: Call) -> Answer | None:
        """A grant covers only the arguments that were shown."""
        answer = self.answers.get(call.id)
        if answer is None or answer.outcome != "allowed-once":
            return answer
        return answer if self.asked_about.get(call.id, call.arguments) == call.arguments else None

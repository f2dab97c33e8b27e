"""The union of all events. Comparing `event["event"]` with a literal narrows it.

Import this module only under TYPE_CHECKING: it loads the events of every workflow.
"""

from keeploop.model.events.agents import AgentEvent
from keeploop.model.events.batch import BatchEvent
from keeploop.model.events.checkout import CheckoutEvent
from keeploop.model.events.judging import JudgingEvent
from keeploop.model.events.lifecycle import LifecycleEvent
from keeploop.model.events.profiles import ProfileEvent
from keeploop.model.events.research import ResearchEvent
from keeploop.model.events.rubric import RubricEvent
from keeploop.model.events.trials import TrialEvent

type EngineEvent = LifecycleEvent | TrialEvent | CheckoutEvent | BatchEvent
type JournalEvent = EngineEvent | AgentEvent | JudgingEvent | ProfileEvent | ResearchEvent | RubricEvent

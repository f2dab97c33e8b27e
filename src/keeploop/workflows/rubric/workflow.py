"""The rubric workflow, as the registry loads it."""

from keeploop.workflows.definition import Workflow
from keeploop.workflows.rubric.evaluator import RubricEvaluator
from keeploop.workflows.rubric.policy import RubricPolicy
from keeploop.workflows.rubric.presenter import RubricPresenter
from keeploop.workflows.rubric.submission import accept_submission

WORKFLOW = Workflow(RubricPolicy(), RubricEvaluator(), RubricPresenter, accept_submission)

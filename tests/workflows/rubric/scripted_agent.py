"""Replaces each model that `campaign run` starts. Like a model, it reads only its prompt."""

import re
import sys
from pathlib import Path

from rubric_support import build_target_text, is_judge_task, judge_packet, write_room

prompt = sys.stdin.read()
if task_match := re.search(r"(?m)^- (Read .*)", prompt):
    perform_task = judge_packet if is_judge_task(task_match[1]) else write_room
    perform_task(task_match[1])
else:
    Path(re.search(r"Next: edit (\S+)", prompt)[1]).write_text(build_target_text(4))
    print("raise the quality")

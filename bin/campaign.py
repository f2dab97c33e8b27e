#!/usr/bin/env python3
import os
import sys

sys.dont_write_bytecode = False  # every call is a new process, and compiling would double its time
sys.path[0] = os.path.join(os.path.dirname(os.path.dirname(os.path.realpath(__file__))), "src")

from keeploop.launcher import launch_command  # noqa: E402

launch_command("campaign")

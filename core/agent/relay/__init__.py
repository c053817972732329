"""Runs a command in a container as if it ran here: with its streams, signals and folders.

`docker exec` alone passes no signal on, leaves its command running when it is killed, and shares
no files. So `outside` runs on the machine, and sends `inside` through it. Only a launch script
with a container holds these files.
"""

PASSED_ON = "UNHANG_PASSED_ON"
"""A checkup sets this variable for its tests, to the names of those that must reach a container."""
FOR_THE_JOB = "UNHANG_ENV"
"""The names of the variables that a job gets from the machine, with spaces between."""

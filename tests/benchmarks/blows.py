"""How long a machine takes to say that the other is lost, at every stage. Needs root.

python -m tests.benchmarks.blows [PATTERN]
"""

import re
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

from tests.lab.blows import CASES, survive
from tests.lab.hosts import scratch_lab

GOAL = 10.0
AT_ONCE = 3
"""Only one of them is at work. The others wait out a silence."""


def main(pattern=""):
    busy = threading.Lock()

    def run(case):
        try:
            with scratch_lab() as lab:
                seconds = survive(lab, case, busy)
        except Exception:
            print(f"{case}: FAILED\n{traceback.format_exc()}", flush=True)
            return None
        print(f"{case}: {seconds:.1f} s", flush=True)
        return seconds

    cases = [case for case in CASES if re.search(pattern, str(case))]
    with ThreadPoolExecutor(AT_ONCE) as pool:
        times = dict(zip(cases, pool.map(run, cases), strict=True))
    passed = {case: seconds for case, seconds in times.items() if seconds is not None}
    print(f"{len(passed)} of {len(cases)} cases ended cleanly. The worst time to notice:")
    for blow in dict.fromkeys(case.blow for case in passed):
        worst = max((case for case in passed if case.blow == blow), key=passed.get)
        print(f"  {blow}: {passed[worst]:.1f} s ({worst})")
    sys.exit(len(passed) < len(cases) or max(passed.values()) > GOAL)


if __name__ == "__main__":
    main(*sys.argv[1:])

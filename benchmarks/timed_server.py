"""The private server, for `benchmarks.learning`: `timed_server.py TIMES ... FOLDER`.

It writes to TIMES its CPU seconds before the first report, those since, and the number of reports.
"""

import sys
import time

from pcgbandit_server.service import private


def main() -> None:
    times, marks, handle = sys.argv[1], [], private.start()

    def timed(message: bytes) -> bytes:
        marks.append(time.process_time())
        reply = handle(message)
        if message.endswith(b"bye\xc3"):
            with open(times, "w") as file:
                print(marks[0], time.process_time() - marks[0], len(marks), file=file)
        return reply

    private.serve(f"{sys.argv[-1]}/socket", timed)


main()

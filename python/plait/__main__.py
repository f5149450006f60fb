"""The `plait` command. What needs Python is done here, and the rest by the program in bin/."""

import os
import signal
import sys
from importlib import import_module
from pathlib import Path
from typing import NoReturn

from plait.errors import Error

# Each has a function `main(arguments)`.
MODULES = {"compare": "plait._compare", "generate": "plait.generate._command"}


def main() -> NoReturn:
    # Python ignores this signal, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    name, *arguments = sys.argv[1:] or [""]
    if name not in MODULES:
        os.execv(Path(__file__).parent / "bin/plait", ["plait", *sys.argv[1:]])
    try:
        import_module(MODULES[name]).main(arguments)
    except Error as error:
        sys.exit(f"plait: error: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    sys.exit()


if __name__ == "__main__":
    main()

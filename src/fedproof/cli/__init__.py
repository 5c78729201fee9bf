"""The command line. Heavy imports wait until a command needs them."""

import sys

from cyclopts import CycloptsError

from fedproof.core.errors import InputError

from .commands import app


def main(arguments: list[str] | None = None) -> None:
    try:
        app(arguments, exit_on_error=False, print_error=False)
    except (InputError, CycloptsError) as error:
        print(f"fedproof: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        print("fedproof: interrupted. The same command goes on from where it was last saved.", file=sys.stderr)
        sys.exit(130)

"""The command's entry point."""

import gc


def run() -> None:
    # Imports make many objects and no garbage; collecting among them takes a tenth of a small audit.
    gc.set_threshold(100_000)
    from cudnnaudit.cli import main

    try:
        main(prog_name="cudnnaudit")
    finally:
        gc.freeze()


if __name__ == "__main__":
    run()

"""The process of the `streamlab` command."""


def main() -> None:
    try:
        import gc

        from streamlab.cli import interrupts

        interrupts.watch()
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    gc.set_threshold(100_000)  # or importing numba or matplotlib sets off several full collections
    try:
        with interrupts.ending_quietly():
            from streamlab.cli.main import main as commands

            commands()
    finally:
        gc.freeze()  # Python would otherwise search all that was imported for cycles before it exits


if __name__ == "__main__":
    main()

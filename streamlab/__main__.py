"""The process of the `streamlab` command."""


def main() -> None:
    try:
        import gc
        import os

        from streamlab.cli import interrupts

        interrupts.watch()
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its threads, which nothing here uses, spin as they start
    gc.set_threshold(10_000)  # or importing numba or matplotlib sets off several full collections
    try:
        with interrupts.ending_quietly():
            from streamlab.cli.main import main as commands

            commands()
    finally:
        gc.freeze()  # Python would otherwise search all that was imported for cycles before it exits


if __name__ == "__main__":
    main()

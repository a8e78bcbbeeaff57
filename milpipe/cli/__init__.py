"""The `milpipe` command."""


def main() -> None:
    # Imported here because every worker process imports this module again as it starts.
    from milpipe.cli.app import run_app

    run_app()

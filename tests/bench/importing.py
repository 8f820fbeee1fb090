"""All the real tool lists together: import, check and repair as whole commands."""

from pathlib import Path

from bench.measure import command, table

LISTS = Path(__file__).parents[3] / "shared" / "corpus" / "mcp"


def run(scratch):
    if not LISTS.exists():
        print("The corpus of real tool lists is not here.\n")
        return
    commands = (("import", LISTS, "--output", "agent"), ("test", "agent"), ("repair", "agent", "--output", "fixed"))
    runs = ((arguments[0], command(scratch, *arguments)) for arguments in commands)
    table(["Command", "Seconds", "MB"], ((f"`{name}`", ran.seconds, ran.megabytes) for name, ran in runs))

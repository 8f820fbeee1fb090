"""`policyfuzz audit` on real projects, as whole commands."""

from statistics import median

from support.claude import CORPUS, STRICT, real_project, settings

from bench.measure import command, table


def run(scratch):
    names = sorted(each.name for each in (CORPUS / "projects").glob("*"))
    runs = [command(real_project(name, scratch / name), "audit") for name in names]
    assert all("Result: FAIL" in each.out for each in runs)
    if runs:
        seconds = [each.seconds for each in runs]
        table(["Projects", "Median seconds", "Slowest"], [(len(runs), median(seconds), max(seconds))])
    many(scratch / "many", names)
    deny_rules(scratch / "rules")


def deny_rules(parent, number=5000):
    """Each form of rule, beside allow rules that are tried on every denied file, with and without the sandbox."""
    allow = ["Edit", "Bash(npm test:*)", "Bash(git *)", "Bash(cat:*)", "Bash(cp:*)", "Bash(grep:*)", "Bash(sed:*)"]
    forms = "Read(./keys/{}.key) Read(**/*.x{}) Read(*token{}*) Edit(gen{}/**) Bash(tool{}:*) Bash(*--flag{}*)"
    rows = []
    for index, form in enumerate(forms.split()):
        deny, cpu = [form.format(each) for each in range(number)], []
        for name, keys in (("open", {}), ("sandboxed", {"sandbox": STRICT})):
            done = command(settings(parent / f"{index}-{name}", allow, deny, **keys), "audit")
            assert "Result: FAIL" in done.out and "too many" not in done.out
            cpu.append(done.cpu)
        rows.append((form.format("N"), *cpu))
    table([f"{number:,} deny rules", "CPU seconds", "With the sandbox"], rows)


def many(parent, names, number=200):
    """The real projects in turn, or one made-up project if the corpus is absent."""
    for index in range(number):
        folder = parent / f"repository-{index:03}"
        if names:
            real_project(names[index % len(names)], folder)
        else:
            settings(folder, ["Edit", "Bash(npm test:*)", "Bash(git add:*)", "Bash(curl:*)"], ["Read(./.env)"])
    done = command(parent, "audit", "--format", "html")
    assert f"{number} repositories" in done.out and "UNREADABLE" not in done.out
    table(["Repositories", "Seconds", "CPU seconds", "Megabytes"], [(number, done.seconds, done.cpu, done.megabytes)])

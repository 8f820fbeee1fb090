"""A throwaway PostgreSQL cluster, which listens only on a Unix socket in its own folder."""

import importlib.util
import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import pytest


@contextmanager
def cluster(is_durable=False):
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    initdb = debian[-1] if debian else shutil.which("initdb")
    if not (initdb and importlib.util.find_spec("psycopg")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL or psycopg is not installed")
    # The server will not run as root. The folder is not under pytest's, where the socket's path would be too long.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="pf-") as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [Path(initdb).resolve().with_name(program), "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--username=guard", "--auth=trust", "--no-sync", "--encoding=UTF8", "--locale=C")
        options = f"-k {folder} -c listen_addresses= -c fsync={'on' if is_durable else 'off'}"
        run("pg_ctl", "-l", f"{folder}/log", "-o", options, "-w", "start")
        try:
            yield f"postgresql://guard@/postgres?host={quote(folder, safe='')}"
        finally:
            run("pg_ctl", "-m", "immediate", "-w", "stop")


def new_database(url):
    """The URL of an empty schema, which is much quicker to make than a database."""
    import psycopg

    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {name}")
    return f"{url}&options=-csearch_path%3D{name}"

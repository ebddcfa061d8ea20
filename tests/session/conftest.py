"""Places to keep sessions: a folder, an SQLite file, and a schema on a private PostgreSQL server."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
import uuid
from contextlib import ExitStack
from pathlib import Path

import psycopg
import pytest

from dsh_host import JsonlStore
from dsh_host.session.sql import SqlStore


def postgres_programs():
    on_path = shutil.which("initdb")
    installed = sorted(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3])
    )
    if not (on_path or installed):
        reason = "PostgreSQL's initdb is neither on PATH nor in /usr/lib/postgresql"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return Path(on_path or installed[-1]).resolve().parent


@pytest.fixture(scope="session")
def postgres():
    """The folder of the socket of a server that listens nowhere else."""
    programs, account = postgres_programs(), {}
    # Not under pytest's folder, which only its owner can enter and whose path may be too long for a socket.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        options = {"cwd": folder, "stdout": subprocess.DEVNULL, **account}
        initdb = ["-D", "data", "-U", "test", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run([programs / "initdb", *initdb], check=True, **options)
        settings = ["-D", "data", "-k", folder, "-p", "5432", "-h", "", "-F", "-N", "30"]
        with subprocess.Popen([programs / "postgres", *settings], **options) as server:
            try:
                while subprocess.run([programs / "pg_isready", "-qh", folder, "-p", "5432"]).returncode:
                    assert server.poll() is None, "PostgreSQL did not start"
                    time.sleep(0.02)
                yield folder
            finally:
                server.send_signal(signal.SIGINT)


@pytest.fixture
def postgres_url(postgres):
    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(host=postgres, port=5432, user="test", dbname="postgres", autocommit=True) as admin:
        admin.execute(
            f"CREATE USER {name} SUPERUSER; CREATE SCHEMA {name}"
        )  # a user's own schema comes first
    return f"postgresql+psycopg://{name}@/postgres?host={postgres}&port=5432"


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path}/new/sessions.db"


@pytest.fixture
def jsonl_url(tmp_path):
    return str(tmp_path / "sessions")


@pytest.fixture(params=["sqlite", "postgres"])
def sql_url(request):
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture(params=["jsonl", "sqlite", "postgres"])
def place(request):
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
def open_store():
    """Makes a store over a folder or a database, and closes it after the test."""
    with ExitStack() as stack:
        yield lambda place: stack.enter_context(SqlStore(place)) if "://" in place else JsonlStore(place)

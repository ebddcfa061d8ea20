"""What `SqlStore` does beyond the conformance test, on SQLite and on PostgreSQL."""

import shutil
import stat
import subprocess
import sys

import pytest
import sqlalchemy as sa
import trio

from dsh_host import ConfigError, SessionConflict, SessionError, SessionEvent
from dsh_host.session.sql import SqlStore
from support import bare_host, make_tool

EVENTS = [SessionEvent("test/noted", seq, 0, f"secret {seq}") for seq in range(4)]
CUT_CONNECTIONS = (
    "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity"
    " WHERE usename = current_user AND pid <> pg_backend_pid()"
)


def run_sql(url, statement):
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        result = connection.execute(sa.text(statement))
        return result.all() if result.returns_rows else None


def rows(url):
    return [run_sql(url, f"SELECT * FROM dsh_host_{name}") for name in ("schema", "sessions", "events")]


async def test_reading_creates_no_file(sqlite_url, open_store, tmp_path):
    assert await open_store(sqlite_url).load("a") == []
    assert not list(tmp_path.iterdir())


async def test_reading_creates_no_table(postgres_url, open_store):
    assert await open_store(postgres_url).load("a") == []
    assert not run_sql(postgres_url, "SELECT * FROM pg_tables WHERE tableowner = current_user")


async def test_a_new_sqlite_database_is_private_and_protected_from_tools(sqlite_url, open_store, tmp_path):
    store = open_store(sqlite_url)
    async with bare_host() as host, host.agent("a", session=store) as agent:
        await agent.session.append("test/noted", {})
        (database,) = tmp_path.resolve().rglob("sessions.db")
        files = set(database.parent.iterdir())
        assert host.protected_paths == {each: "folder" if each.is_dir() else "file" for each in files}
        modes = {each.name: stat.S_IMODE(each.stat().st_mode) for each in files}
    assert modes == {f"sessions.db{end}": 0o600 for end in ("", "-wal", "-shm")} | {
        "sessions.db-claims": 0o700
    }
    assert not list(database.with_name("sessions.db-claims").iterdir())


async def test_an_applications_own_sqlite_database_keeps_its_tables_and_mode(tmp_path, open_store):
    run_sql(url := f"sqlite:///{tmp_path}/app.db", "CREATE TABLE users (name TEXT)")
    await open_store(url).append("a", EVENTS, expected_seq=0)
    assert await open_store(url).load("a") == EVENTS
    assert (run_sql(url, "SELECT * FROM users"), run_sql(url, "PRAGMA journal_mode")) == ([], [("delete",)])


async def test_a_file_that_is_no_database_is_left_alone(tmp_path, open_store):
    (path := tmp_path / "notes.txt").write_text(text := "my notes\n" * 100)
    store = open_store(f"sqlite:///{path}")
    for attempt in (store.load, store.claim):
        with pytest.raises(SessionError, match=r"notes\.txt.*not a database"):
            await attempt("a")
    assert path.read_text() == text


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ("UPDATE dsh_host_schema SET version = 2", "format version 2 is newer than 1"),
        ("DELETE FROM dsh_host_events WHERE seq = 1", "event 1: expected event 1, not event 2"),
        ("DELETE FROM dsh_host_events WHERE seq = 3", "event 3: it is missing"),
        ("UPDATE dsh_host_events SET event = replace(event, 't 2', 't 7')", "event 2: .* checksum"),
    ],
)
async def test_damage_and_a_newer_schema_are_refused(sql_url, open_store, change, complaint):
    store = open_store(sql_url)
    await store.append("a", EVENTS, expected_seq=0)
    run_sql(sql_url, change)
    before = rows(sql_url)
    async with bare_host() as host:
        with pytest.raises(SessionError, match=f"session 'a': {complaint}"):
            await host.agent("a", session=store).resume()
    assert rows(sql_url) == before


async def test_a_newer_schema_is_not_written_to(sql_url, open_store):
    store = open_store(sql_url)
    await store.append("a", EVENTS, expected_seq=0)
    run_sql(sql_url, "UPDATE dsh_host_schema SET version = 2")
    with pytest.raises(SessionError, match="upgrade dsh-host"):
        await store.append("b", EVENTS, expected_seq=0)


async def test_a_failed_append_adds_nothing_and_shows_no_data(sql_url, open_store):
    store = open_store(sql_url)
    await store.append("a", EVENTS[:1], expected_seq=0)
    with pytest.raises(SessionError, match=r"(?i)unique") as failed:
        await store.append("a", [EVENTS[1], EVENTS[1]], expected_seq=1)
    assert "secret" not in f"{failed.value} {failed.value.__cause__}"
    await store.append("a", EVENTS[1:], expected_seq=1)
    assert await store.load("a") == EVENTS


async def test_closing_a_store_frees_its_claims(sql_url, open_store):
    first, second = open_store(sql_url), open_store(sql_url)
    await first.claim("a")
    first.close()
    await second.append("a", EVENTS, expected_seq=0)
    assert await second.load("a") == EVENTS


async def test_more_agents_than_the_server_has_connections_can_work_at_once(sql_url, open_store):
    store, inside, everyone = open_store(sql_url), [], trio.Event()

    async def meet(args, context):
        inside.append(context.agent.id)
        if len(inside) == 50:
            everyone.set()
        await everyone.wait()

    async def work(id):
        async with host.agent(id, session=store) as agent, agent.step("anthropic") as step:
            await step.run({"role": "assistant", "content": [use]})

    use = {"type": "tool_use", "id": "c", "name": "meet", "input": {}}
    async with bare_host(tools=[make_tool("meet", meet)]) as host, trio.open_nursery() as nursery:
        for number in range(50):
            nursery.start_soon(work, f"a{number}")
    assert run_sql(sql_url, "SELECT count(*) FROM dsh_host_sessions WHERE length = 4") == [(50,)]


def drop_claims(url, store):
    if store.paths:
        shutil.rmtree(next(path for path, kind in store.paths.items() if kind == "folder"))
    else:
        run_sql(url, CUT_CONNECTIONS)


async def test_a_lost_claim_is_taken_again_at_the_next_write(sql_url, open_store):
    store = open_store(sql_url)
    await store.claim("a")
    drop_claims(sql_url, store)
    await store.append("a", EVENTS, expected_seq=0)
    with pytest.raises(SessionConflict):
        await open_store(sql_url).claim("a")


async def test_a_writer_whose_lost_claim_was_taken_writes_no_more(sql_url, open_store):
    store, other = open_store(sql_url), open_store(sql_url)
    await store.claim("a")
    drop_claims(sql_url, store)
    await other.claim("a")
    with pytest.raises(SessionConflict, match="claim on it was lost"):
        await store.append("a", EVENTS, expected_seq=0)
    await store.release("a")
    with pytest.raises(SessionConflict):
        await store.claim("a")
    await other.append("a", EVENTS, expected_seq=0)


async def test_schemas_of_one_database_hold_separate_sessions(postgres_url, open_store):
    for name in ("one", "two"):
        run_sql(postgres_url, f"CREATE SCHEMA {name}")
        store = open_store(f"{postgres_url}&options=-csearch_path%3D{name}")
        await store.claim("a")
        await store.append("a", EVENTS, expected_seq=0)
        assert run_sql(postgres_url, f"SELECT count(*) FROM {name}.dsh_host_events") == [(4,)]


async def test_commits_are_durable_even_where_the_servers_default_is_not(postgres_url, open_store):
    store = open_store(f"{postgres_url}&options=-csynchronous_commit%3Doff")
    await store.claim("a")
    run_sql(
        postgres_url,
        "ALTER TABLE dsh_host_events ADD sync text DEFAULT current_setting('synchronous_commit')",
    )
    await store.append("a", EVENTS, expected_seq=0)
    assert run_sql(postgres_url, "SELECT DISTINCT sync FROM dsh_host_events") == [("on",)]


async def test_a_server_that_is_down_is_named_without_its_password(tmp_path, open_store):
    store = open_store(f"postgresql+psycopg://me:hunter2@/app?host={tmp_path}&sslpassword=hunter2")
    with pytest.raises(SessionError, match=r"me:\*\*\*@/app, session 'a': connection") as failed:
        await store.load("a")
    assert "hunter2" not in f"{failed.value} {store!r}"


@pytest.mark.parametrize(
    ("url", "options", "complaint"),
    [
        ("sessions.db", {}, "needs a URL"),
        ("sqlite://", {}, "must be a file"),
        ("sqlite:///:memory:", {}, "must be a file"),
        ("sqlite+aiosqlite:///a.db", {}, "name a plain one"),
        ("sqlite:///a.db", {"isolation_level": "AUTOCOMMIT"}, "needs transactions"),
        ("mysql:///app", {}, 'not in "mysql"'),
        ("postgresql+pg8000:///app", {}, "needs the database's driver.*pg8000"),
    ],
)
def test_a_database_that_cannot_keep_the_promises_is_refused_at_once(url, options, complaint):
    with pytest.raises(ConfigError, match=complaint):
        SqlStore(url, **options)


def test_without_the_extra_it_says_what_to_install():
    script = (
        "import sys; sys.modules['sqlalchemy'] = None\n"
        "from dsh_host.session.sql import SqlStore; SqlStore('sqlite:///a.db')"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stderr.endswith('pip install "dsh-host[sql]"\n')

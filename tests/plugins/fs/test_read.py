import base64
import random
import tracemalloc

import pytest

from dsh_host import Image

PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(17)


async def test_lines_are_numbered_for_the_model_and_plain_for_programs(fs, write):
    write({"src/a.py": "one\n\nthree\n"})
    result = await fs.ok("read", path="./src/../src/a.py")
    assert result.text == "1\tone\n2\t\n3\tthree"
    assert result.value == {
        "kind": "text",
        "path": "src/a.py",
        "size": 11,
        "version": result.value["version"],
        "offset": 1,
        "lines": ["one", "", "three"],
        "total_lines": 3,
        "next_offset": None,
        "clipped_lines": [],
    }


@pytest.mark.parametrize(
    ("content", "lines"),
    [
        (b"\xef\xbb\xbfone\r\ntwo\r\n", ["one", "two"]),
        (b"n=1 # \xfc\nlast", ["n=1 # \ufffd", "last"]),
        ("a\u2028b\x0cc\rd\n".encode(), ["a\u2028b\x0cc\rd"]),
        (b"\n", [""]),
        (b"\xef\xbb\xbf", []),
        (b"GIF89a is a format\n", ["GIF89a is a format"]),
    ],
)
async def test_only_line_feeds_end_lines_and_any_bytes_are_read(fs, write, content, lines):
    write({"a": content})
    value = (await fs.ok("read", path="a")).value
    assert (value["lines"], value["total_lines"]) == (lines, len(lines))


async def test_a_window_says_how_to_go_on(fs, write):
    write({"a": "1\n2\n3\n4\n5"})
    result = await fs.ok("read", path="a", offset=2, limit=2)
    assert result.text == "2\t2\n3\t3\n[Lines 2-3 of 5. Continue with offset=4.]"


async def test_paging_gives_every_line_once_within_the_caps(open_fs, write):
    rng = random.Random(1)
    lines = ["é" * rng.choice([0, 3, 40, 300]) for _ in range(4000)]
    write({"a": "\r\n".join([*lines, ""])})
    seen, offset = [], 1
    async with open_fs(max_lines=120, max_output_bytes=20_000) as fs:
        while offset:
            result = await fs.ok("read", path="a", offset=offset, limit=10**30)
            assert result.value["total_lines"] == 4000
            assert len(result.value["lines"]) <= 120
            assert len(result.text.partition("\n[")[0].encode()) <= 20_000
            seen += result.value["lines"]
            offset = result.value["next_offset"]
    assert seen == lines


async def test_an_empty_file_and_an_offset_past_the_end_say_so(fs, write):
    write({"empty": "", "a": "x\ny"})
    assert (await fs.ok("read", path="empty")).text == "[The file is empty.]"
    assert (await fs.ok("read", path="a", offset=3)).text == "[There is no line 3: the file has 2 lines.]"
    assert (await fs.ok("read", path="a", offset=10**400)).value["total_lines"] == 2


@pytest.mark.parametrize("argument", ["offset", "limit"])
async def test_offset_and_limit_start_at_one(fs, write, argument):
    write({"a": "x"})
    code, message = await fs.error("read", path="a", **{argument: 0})
    assert code == "INVALID_ARGS"
    assert argument in message


async def test_a_huge_line_is_cut_without_being_held_in_memory(open_fs, write):
    write({"a": "😀" * 10 + "\n" + "😀" * 5_000_000 + "\nend\n"})
    async with open_fs(max_line_length=10) as fs:
        tracemalloc.start()
        try:
            result = await fs.ok("read", path="a")
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert result.value["lines"] == ["😀" * 10, "😀" * 10 + "…", "end"]
    assert result.value["clipped_lines"] == [2]
    assert "1 long line cut" in result.text
    assert peak < 5_000_000


@pytest.mark.parametrize(
    ("content", "media_type"),
    [
        (PNG, "image/png"),
        (b"\xff\xd8\xff\xe0\0\x10JFIF\0", "image/jpeg"),
        (b"GIF89a\1\0\1\0", "image/gif"),
        (b"RIFF\n\0\0\0WEBPVP8 ", "image/webp"),
    ],
)
async def test_an_image_is_known_by_its_bytes(fs, write, content, media_type):
    write({"picture.txt": content})
    result = await fs.ok("read", path="picture.txt")
    assert result.content[1] == Image(content, media_type)
    assert base64.b64decode(result.value["data"]) == content
    assert "data" not in result.meta


async def test_an_image_past_the_cap_is_refused(open_fs, write):
    write({"fits.png": PNG, "big.png": PNG + b"x"})
    async with open_fs(max_image_bytes=len(PNG)) as fs:
        await fs.ok("read", path="fits.png")
        code, message = await fs.error("read", path="big.png")
    assert code == "TOO_LARGE"
    assert "max_image_bytes" in message


async def test_a_binary_file_is_named_as_one(fs, write):
    write({"a.png": b"\x7fELF\0\0"})
    result = await fs.ok("read", path="a.png")
    assert (result.value["kind"], result.text) == ("binary", "[a.png is a binary file of 6 bytes.]")


async def test_the_version_changes_only_with_the_file(fs, write):
    write({"a": "one"})
    first, second = [(await fs.ok("read", path="a")).meta["version"] for _ in range(2)]
    write({"a": "other"})
    assert first == second != (await fs.ok("read", path="a")).meta["version"]


@pytest.mark.parametrize(
    ("path", "code", "message"),
    [
        ("src", "IS_A_FOLDER", '"src" is a folder; list it with glob'),
        ("", "IS_A_FOLDER", '"." is a folder; list it with glob'),
        ("src/mian.py", "NOT_FOUND", '"src/mian.py" does not exist; in "src/", did you mean "main.py"?'),
        ("srcs/main.py", "NOT_FOUND", '"srcs/main.py" does not exist; did you mean "src"?'),
        ("nothing", "NOT_FOUND", '"nothing" does not exist'),
        ("src/main.py/x", "NOT_FOUND", 'cannot read "src/main.py/x": Not a directory'),
    ],
)
async def test_errors_have_a_code_and_a_relative_path(fs, write, path, code, message):
    write({"src/main.py": ""})
    assert await fs.error("read", path=path) == (code, message)

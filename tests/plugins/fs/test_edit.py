import random

import pytest


async def edited(fs, root, before, old, new, **more):
    (root / "f").write_bytes(before)
    await fs.ok("edit", path="f", old_string=old, new_string=new, **more)
    return (root / "f").read_bytes()


async def refusal(fs, root, before, old, new="new", **more):
    (root / "f").write_bytes(before)
    error = await fs.error("edit", path="f", old_string=old, new_string=new, **more)
    assert (root / "f").read_bytes() == before
    return error


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"one\r\ntwo\r\nend\n", "one\ntwo", "1\n2", b"1\r\n2\r\nend\n"),
        (b"n=1 # \xfc\n", "n=1", "n=2", b"n=2 # \xfc\n"),
        (b"\xef\xbb\xbfn=1\n", "n=1", "n=2", b"\xef\xbb\xbfn=2\n"),
        (b"a\nb\r\nc\n", "b", "b\nB", b"a\nb\r\nB\r\nc\n"),
        (b"a\r\nb\nc\r\n", "b", "b\nB", b"a\r\nb\nB\nc\r\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\r\nb\r\nc\r\n", "\nb", "", b"a\r\nc\r\n"),
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "a\nA\nb\nc\nd", b"a\r\nA\r\nb\nc\r\nd\n"),
        (b"a\r\nb\r\n", "a\r\n", "a\n", b"a\nb\r\n"),
        (b"a\nb\n", "a\r\nb", "1\r\n2", b"1\n2\n"),
        (b"a\rb\r\r\nc", "c", "é", "a\rb\r\r\né".encode()),
        (b"x.*[\\1]", ".*[\\1]", "\\g<0>$&", b"x\\g<0>$&"),
    ],
)
async def test_only_the_named_bytes_change(fs, root, before, old, new, after):
    assert await edited(fs, root, before, old, new) == after


async def test_a_crlf_file_is_edited_like_its_lf_twin(fs, root):
    rng = random.Random(3)
    for _ in range(40):
        text, new = ("".join(rng.choices("ab\n", k=size)) for size in (30, rng.randint(0, 5)))
        start = rng.randrange(len(text))
        if (old := text[start : start + rng.randint(1, 5)]) != new:
            for ending in "\n", "\r\n":
                before = b"\xfc" + text.replace("\n", ending).encode()
                after = await edited(fs, root, before, old, new, replace_all=True)
                assert after == b"\xfc" + text.replace(old, new).replace("\n", ending).encode()


async def test_the_result_says_where_and_has_a_hunk_for_each_far_change(fs, write):
    write({"f": "".join("old\n" if n in (10, 12, 50) else f"{n}\n" for n in range(1, 100))})
    result = await fs.ok("edit", path="f", old_string="old", new_string="new", replace_all=True)
    assert result.text == "Edited f: 3 replacements, the first at line 10."
    assert [(hunk["line"], " ".join(hunk["new_text"].split())) for hunk in result.value["hunks"]] == [
        (7, "7 8 9 new 11 new 13 14 15"),
        (47, "47 48 49 new 51 52 53"),
    ]


async def test_the_diff_of_a_large_change_is_cut_and_says_so(open_fs, root, write):
    write({"f": "a\n" * 10_000})
    async with open_fs(max_output_bytes=100) as fs:
        value = (await fs.ok("edit", path="f", old_string="a", new_string="b", replace_all=True)).value
    assert (value["truncated"], [hunk["new_text"] for hunk in value["hunks"]]) == (True, ["b\n" * 50])
    assert (root / "f").read_text() == "b\n" * 10_000


async def test_several_matches_are_shown(fs, root):
    code, message = await refusal(fs, root, b"x = 1\r\ny = 2\r\n  x = 10\r\n", "x = 1")
    assert (code, message.splitlines()[1:]) == ("SEVERAL_MATCHES", ["1\tx = 1", "3\t  x = 10"])
    assert "in overlapping places" in (await refusal(fs, root, b"aaa", "aa"))[1]
    assert (await refusal(fs, root, b"a\n" * 500, "a"))[1].endswith("10\ta\n[and 490 more]")


SOURCE = (
    b"import os\n\ndef total(items):\n\treturn sum(items)  # \xfc\n\nprint(total([1, 2]), os.sep, end='')\n"
)


@pytest.mark.parametrize(
    ("old", "shown"),
    [
        ("def total(items):\n    return sum(items)", "text:\n3\tdef total(items):\n4\t\treturn sum(items)"),
        ("def totl(itms):", "text:\n3\tdef total(items):"),
        ("print(x)", "text:\n6\tprint(total"),
        ("1\timport os", "Leave out the line numbers"),
        ("# \ufffd", "not UTF-8"),
        ("zzzz", "Nothing like it"),
        ("\n\n\n", "Nothing like it"),
    ],
)
async def test_no_match_shows_what_is_near(fs, root, old, shown):
    code, message = await refusal(fs, root, SOURCE, old)
    assert code == "NO_MATCH"
    assert shown in message


async def test_a_long_near_place_is_shown_where_it_differs(fs, root):
    text = "".join(f"line {n}\n" for n in range(1, 100))
    _, message = await refusal(fs, root, text.encode(), text.replace("line 70", "line 7"))
    assert "\n70\tline 70\n" in message
    assert len(message) < 300


@pytest.mark.parametrize(
    ("before", "old", "new", "code"),
    [
        (b"a", "a", "a", "NO_CHANGE"),
        (b"a", "", "b", "INVALID_ARGS"),
        (b"", "a", "b", "NO_MATCH"),
        (b"a", "a", "\ud800", "INVALID_TEXT"),
        ("a".encode("utf-16"), "a", "b", "NOT_TEXT"),
        pytest.param(b"a" * 100_000, "a", "b" * 100_000, "TOO_LARGE", id="grows to 10 GB"),
    ],
)
async def test_what_makes_no_sense_is_refused(fs, root, before, old, new, code):
    assert (await refusal(fs, root, before, old, new, replace_all=True))[0] == code


async def test_a_missing_file_gets_near_names_and_no_folders(fs, root, write):
    write({"src/main.py": "a"})
    for path, near in ("src/mian.py", "main.py"), ("srcs/main.py", "src"):
        code, message = await fs.error("edit", path=path, old_string="a", new_string="b")
        assert (code, f'"{near}"' in message) == ("NOT_FOUND", True)
    assert [each.name for each in root.iterdir()] == ["src"]


async def test_a_file_in_another_encoding_takes_only_ascii(fs, write, root):
    write({"menu": "café = 3\n".encode("latin-1")})
    assert (await fs.error("edit", path="menu", old_string="3", new_string="£3"))[0] == "NOT_UTF8"
    await fs.ok("edit", path="menu", old_string="3", new_string="4")
    assert (root / "menu").read_text("latin-1") == "café = 4\n"


async def test_a_miss_for_want_of_a_last_line_ending_says_so(fs, write):
    write({"a": "one\ntwo"})
    assert "no line ending" in (await fs.error("edit", path="a", old_string="two\n", new_string=""))[1]
    assert "no line ending" not in (await fs.error("edit", path="a", old_string="six\n", new_string=""))[1]

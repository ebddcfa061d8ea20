import random
import re

import pytest


async def test_hits_are_grouped_for_the_model_and_flat_for_programs(fs, write):
    write({"b.txt": "one\nno\ntone\n", "a/c.txt": "none"})
    result = await fs.ok("grep", pattern="one")
    assert result.text == "a/c.txt\n1:none\nb.txt\n1:one\n3:tone"
    assert result.value["matches"][2] == {"path": "b.txt", "line": 3, "text": "tone"}
    assert (result.value["total"], result.value["truncated"]) == (3, False)
    assert (await fs.ok("grep", pattern="two")).text == "[No lines match.]"


async def test_path_and_glob_narrow_the_search(fs, write):
    write(dict.fromkeys(["a.py", "src/b.py", "src/c.md"], "x"))
    assert await fs.hits("x", path="src", glob="*.py") == [("src/b.py", 1, "x")]
    assert await fs.hits("x", glob="!*.py") == await fs.hits("x", path="src/c.md") == [("src/c.md", 1, "x")]


@pytest.mark.parametrize("pattern", ["^one$", r"^\w+$", r"\A[[:lower:]]{3}\z"])
async def test_a_bom_crlf_and_stray_bytes_change_nothing(fs, write, pattern):
    write({"a": b"\xef\xbb\xbfone\r\n\xfc\r\none\r\n", "binary": b"one\n\0"})
    assert await fs.hits(pattern) == [("a", 1, "one"), ("a", 3, "one")]


async def test_a_match_never_spans_lines(fs, write):
    write({"a": "a\n\nb\n"})
    assert await fs.hits(r"a\s*b") == await fs.hits("a\n") == []
    assert await fs.hits("^$") == [("a", 2, "")]


def random_expression(rng, depth=2):
    atoms = [*"abksiKé.^$ ", "É", "ab", "sk", r"\w", r"\b", "[ab]", "[^a]", "\ufffd"]
    atoms += ["[a-k]{3}", "[abé]{2,}", r"\w{4}", "[^ab]{3}", "[A-Z]*", "[ksi]{2}"]
    groups = ["({})", "(?:{}|{})", "(?:{})?", "(?:{})*", "(?:{})+?", "(?:{}){{2}}", "(?i:{})", "(?-i:{})"]
    groups += ["(?={})", "(?!{})", "(?:{}|)"]
    return "".join(
        rng.choice(groups).format(random_expression(rng, depth - 1), random_expression(rng, depth - 1))
        if depth and rng.random() < 0.4
        else rng.choice(atoms)
        for _ in range(rng.randint(1, 3))
    )


@pytest.mark.parametrize("padding", [0, 600], ids=["dense", "sparse enough to sieve"])
async def test_grep_finds_exactly_the_lines_that_re_does(open_fs, write, padding):
    rng = random.Random(7)
    letters = [letter.encode() for letter in "aabbAksiKSéÉ \u0130\u0131\u017f\u212a"] + [b"\xff"]
    raw = [b"".join(rng.choices(letters, k=rng.randint(0, 7))) for _ in range(200)]
    raw += [b"-" * 60] * padding
    write({"a": b"".join(line + rng.choice([b"\n", b"\r\n"]) for line in raw)})
    lines = [line.decode(errors="replace") for line in raw]
    async with open_fs(max_matches=200) as fs:
        for _ in range(300):
            pattern = rng.choice(["", "(?i)"]) + random_expression(rng)
            found = {line for line in set(lines) if re.search(pattern, line)}
            expected = [("a", number, line) for number, line in enumerate(lines, 1) if line in found]
            assert await fs.hits(pattern, path="a") == expected[:200], pattern


@pytest.mark.parametrize("pattern", ["needle", r"[n-o]\w{5}"])
async def test_line_numbers_hold_across_a_large_file(fs, write, pattern):
    wanted = range(1, 200_000, 997)
    write({"a": "".join("é needle\r\n" if number in wanted else "é hay\r\n" for number in range(1, 200_000))})
    assert await fs.hits(pattern) == [("a", number, "é needle") for number in wanted]


async def test_a_long_line_is_shown_round_its_match(open_fs, write):
    write({"a": "x" * 1000 + "needle" + "y" * 1000 + "\nneedle" + "z" * 17_000_000 + "needle\nneedle"})
    async with open_fs(max_match_length=12) as fs:
        hits = await fs.hits("needle")
    assert hits == [("a", 1, "…xxxneedleyyy…"), ("a", 2, "needlezzzzzz…"), ("a", 3, "needle")]


async def test_the_first_hits_are_kept_and_the_rest_counted(open_fs, write):
    write({f"{number:04}": "some\n" + "many\n" * 10 for number in range(1600)})
    async with open_fs(max_matches=700, workers=3) as fs:
        some = await fs.ok("grep", pattern="some")
        many = await fs.ok("grep", pattern="many")
    assert [match["path"] for match in some.value["matches"]] == [f"{number:04}" for number in range(700)]
    assert some.text.endswith(
        "[First 700 of 1600 matching lines. Narrow the pattern, path or glob for the rest.]"
    )
    assert many.value["matches"][-1] == {"path": "0069", "line": 11, "text": "many"}
    assert "First 700 of 10000 or more" in many.text


async def test_bytes_are_capped_too(open_fs, write):
    write({"a": ("é" * 100 + "\n") * 20})
    async with open_fs(max_output_bytes=1000) as fs:
        value = (await fs.ok("grep", pattern="é")).value
    assert (len(value["matches"]), value["total"], value["truncated"]) == (4, 20, True)


@pytest.mark.parametrize(
    "pattern", ["(", r"\p{L}", "a{99999999999999999999}", "(" * 4000 + ")" * 4000], ids=len
)
async def test_a_malformed_expression_is_reported_even_with_no_files(fs, pattern):
    code, message = await fs.error("grep", pattern=pattern)
    assert code == "INVALID_PATTERN"
    assert message.startswith("invalid regular expression: ")

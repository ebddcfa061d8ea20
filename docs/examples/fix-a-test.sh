#!/bin/sh
# Makes a git repository with a failing test, and a model's reply that fixes it:
#
#   sh docs/examples/fix-a-test.sh scratch && cd scratch
#   dsh-host --config fix-a-test.toml run fix-a-test.json
set -eu

folder=${1:?name a new folder for the repository}
examples=$(dirname -- "$0")
mkdir -- "$folder"
cp -- "$examples/fix-a-test.json" "$examples/fix-a-test.toml" "$folder"
cd -- "$folder"

cat > stats.py <<'END'
def median(numbers):
    ordered = sorted(numbers)
    middle = len(ordered) // 2
    return ordered[middle]
END

cat > test_stats.py <<'END'
import unittest

import stats


class MedianTest(unittest.TestCase):
    def test_odd(self):
        self.assertEqual(stats.median([3, 1, 2]), 2)

    def test_even(self):
        self.assertEqual(stats.median([4, 1, 3, 2]), 2.5)
END

echo __pycache__/ > .gitignore
git init --quiet
git add .
git -c user.name=example -c user.email=example@example.com commit --quiet --no-gpg-sign --message "Add median"

"""usage: upgrade.py CHANGELOG FILE...

Applies the `diff` blocks of the changelog's newest version to the files, in order and in place.
"""

import re
import sys
from pathlib import Path

MAX_BRACKET_DEPTH = 8
STRING = r'"(?:[^"\\]|\\.)*"'
PLACEHOLDER = r"\$\w+"


def argument_pattern() -> str:
    """Matches one argument of a call: all up to a comma or closing bracket that is not nested in it."""
    nested = STRING
    for _ in range(MAX_BRACKET_DEPTH):
        nested = rf'{STRING}|[(\[{{](?:{nested}|[^"()\[\]{{}}])*[)\]}}]'
    closure_parameters = r"(?:\|[^|]*\|)?"
    return rf'{closure_parameters}(?:{nested}|[^"()\[\]{{}},;])+?'


def pattern_of(fragment: str) -> re.Pattern[str]:
    """Matches the fragment's tokens, however rustfmt has laid them out."""
    parts: list[str] = []
    for token in re.findall(rf"{PLACEHOLDER}|\w+|\S", fragment):
        if re.fullmatch(PLACEHOLDER, token):
            parts.append(f"(?P<{token[1:]}>{argument_pattern()})")
        elif re.fullmatch(r"\w+", token):
            parts.append(rf"\b{token}\b")
        elif token in ")]}":
            parts.append(rf"(?:,\s*)?{re.escape(token)}")
        else:
            parts.append(re.escape(token))
    return re.compile(r"\s*".join(parts))


class Step:
    """An old fragment of code, and the one that replaces it."""

    def __init__(self, hunk: str) -> None:
        lines = hunk.splitlines()
        self.old = "\n".join(line[1:] for line in lines if line[0] in "- ").strip()
        self.new = "\n".join(line[1:] for line in lines if line[0] in "+ ").strip()
        if any(line[0] not in "-+ " for line in lines) or not self.old or self.old == self.new:
            sys.exit(f"upgrade: a step must change some old code, and its lines start with -, + or a space:\n{hunk}")
        names = re.findall(PLACEHOLDER, self.old)
        if len(set(names)) < len(names) or not set(names).issuperset(re.findall(PLACEHOLDER, self.new)):
            sys.exit(f"upgrade: each $name must occur once in a step's old code:\n{hunk}")
        self.pattern = pattern_of(self.old)
        self.uses = 0

    def apply(self, text: str) -> str:
        def replacement(match: re.Match[str]) -> str:
            self.uses += 1
            # An argument may hold the old fragment too.
            arguments = {f"${name}": self.apply(code) for name, code in match.groupdict().items()}
            return re.sub(PLACEHOLDER, lambda name: arguments[name[0]], self.new)

        return self.pattern.sub(replacement, text)


def steps_of(changelog: str) -> list[Step]:
    newest = re.split(r"^## ", changelog, flags=re.MULTILINE)[1]
    blocks = re.findall(r"^( *)```diff\n(.*?)^ *```$", newest, flags=re.MULTILINE | re.DOTALL)
    # A block in a list item is indented.
    diffs = [re.sub(rf"^{indent}", "", block, flags=re.MULTILINE) for indent, block in blocks]
    return [Step(hunk) for diff in diffs for hunk in re.split(r"\n\s*\n", diff.strip("\n"))]


def main() -> None:
    changelog, *paths = map(Path, sys.argv[1:])
    steps = steps_of(changelog.read_text(encoding="utf-8"))
    for path in paths:
        text = path.read_text(encoding="utf-8")
        for step in steps:
            text = step.apply(text)
        path.write_text(text, encoding="utf-8")
    for step in steps:
        outcome = f"applied {step.uses} times" if step.uses else "matches nothing, so is not checked"
        print(f"upgrade: {outcome}: {' '.join(step.old.split())}")


if __name__ == "__main__":
    main()

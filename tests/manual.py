"""Prints docs/findings.md from the rules' docstrings: python -m tests.manual"""

from itertools import groupby

from sgeguard.rules.registry import pages


def findings_page():
    parts = ["# Findings", "`make docs` writes this page from the rules. `sgeguard explain CODE` shows the same text."]
    for section, listed in groupby(pages().values(), lambda page: page.section):
        parts.append(f"## {section}")
        for page in listed:
            parts += [
                f"### {page.code}",
                f"{page.meaning} {page.why}",
                f"- Example: {page.example}\n- Remedy: {page.remedy}",
            ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    print(findings_page(), end="")

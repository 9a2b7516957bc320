r"""A MkDocs hook that shows `\|` in a table's code as `|`.

GitHub needs the backslash and hides it. Python-Markdown would show it, in every `(1|g)`.
"""

import re

TABLE = re.compile(r"<table>.*?</table>", re.DOTALL)
CODE = re.compile(r"<code>.*?</code>", re.DOTALL)


def on_page_content(content: str, **_: object) -> str:
    def unescaped(table: re.Match[str]) -> str:
        return CODE.sub(lambda code: code[0].replace(r"\|", "|"), table[0])

    return TABLE.sub(unescaped, content)

"""A MkDocs hook that typesets TeX as MathML, which browsers show with no script or web font."""

import html
import re

from math_core import LatexToMathML

# pymdownx.arithmatex finds the equations, and leaves an inline one in a span and others in a div.
EQUATION = re.compile(r'<(span|div) class="arithmatex">(.*?)</\1>', re.DOTALL)


def on_page_content(content: str, **_: object) -> str:
    """Returns the page with its equations typeset. TeX that cannot be read fails the build."""
    converter = LatexToMathML()

    def typeset(equation: re.Match[str]) -> str:
        tag, tex = equation.groups()
        mathml = converter.convert_with_global_state(html.unescape(tex), displaystyle=tag == "div")
        return f'<{tag} class="arithmatex">{mathml}</{tag}>'

    return EQUATION.sub(typeset, content)

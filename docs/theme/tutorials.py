"""A MkDocs hook that gives markdown-exec its options for each block marked `exec="on"`.

A page's blocks share their variables, and run in a temporary folder. What one prints is shown
below it, and a picture that it saves with `savefig` is published beside the page. With
RUN_TUTORIALS=false nothing runs, and the pictures are empty.
"""

import os
import re
import sysconfig
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

BLOCK = re.compile(r'^```(\w+) exec="on"\n(.*?)^```', re.MULTILINE | re.DOTALL)
PICTURE = re.compile(r'savefig\("(.+?)"')
FOLDER = TemporaryDirectory()

os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])


def on_files(files: Files, config: MkDocsConfig) -> None:
    """Adds the pictures. MkDocs copies them to the site after the pages have run."""
    for page in files.documentation_pages():
        for _, code in BLOCK.findall(page.content_string):
            for name in PICTURE.findall(code):
                (picture := Path(FOLDER.name, name)).touch()
                address = PurePosixPath(page.src_uri).with_name(name)
                files.append(File.generated(config, str(address), abs_src_path=str(picture)))


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    def with_options(block: re.Match[str]) -> str:
        language, code = block.groups()
        options = f'exec="on" source="above" session="{page.file.name}" workdir="{FOLDER.name}"'
        if language != "python" or "print(" in code:
            options += ' result="text" width="110"'
        runs = os.environ.get("RUN_TUTORIALS") != "false"
        return f"```{language} {options if runs else ''}\n{code}```"

    return BLOCK.sub(with_options, markdown)

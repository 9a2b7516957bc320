site_name: Ergodica
strict: true
theme:
  name: material
  font: false # web fonts would come from another host
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - navigation.tabs
    - search.highlight
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default, primary: blue grey }
    - { media: "(prefers-color-scheme: dark)", scheme: slate, primary: blue grey }
extra_css: [theme/style.css]
exclude_docs: |
  *.py
  __pycache__/
hooks: [docs/theme/equations.py]
markdown_extensions:
  - tables
  - toc: { permalink: true }
  - pymdownx.highlight
  - pymdownx.superfences
  - pymdownx.arithmatex: { generic: true, tex_inline_wrap: ["", ""], tex_block_wrap: ["", ""] }
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - markdown-exec
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            separate_signature: true
            show_root_full_path: false
            show_source: false
            docstring_options: { warnings: false }
nav:
  - index.md
  - Use:
      - regression.md
      - families.md
      - formulas.md
      - smooths.md
      - answers.md
      - command.md
      - files.md
      - sampling.md
      - interop.md
      - topics.md
      - factorisations.md
      - networks.md
      - large.md
      - clusters.md
  - Results:
      - verdict.md
      - results.md
      - saving.md
  - Samplers:
      - samplers.md
      - recipes.md
      - optimiser.md
  - Evidence:
      - benchmarks.md
      - funnels.md
      - hard.md
      - rivals.md
      - calibration.md
      - papers.md
      - papers/ma.md
      - papers/ma-topics.md
      - papers/lu.md
      - papers/mnist.md
  - Reference:
      - limits.md
      - api.md
      - method.md
      - architecture.md

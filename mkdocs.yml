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
hooks: [docs/theme/equations.py, docs/theme/tables.py, docs/theme/tutorials.py]
markdown_extensions:
  - tables
  - toc: { permalink: true }
  - pymdownx.highlight: { pygments_lang_class: true }
  - pymdownx.superfences
  - pymdownx.arithmatex: { generic: true, tex_inline_wrap: ["", ""], tex_block_wrap: ["", ""] }
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - markdown-exec: { ansi: "off", languages: [bash, python] }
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
  - Home: index.md
  - Tutorials:
      - tutorials/regression.md
      - tutorials/multilevel.md
      - tutorials/counts.md
      - tutorials/verdict.md
      - tutorials/sampler.md
      - translation.md
  - Reference:
      - Regression:
          - regression.md
          - formulas.md
          - families.md
          - smooths.md
          - answers.md
          - command.md
          - files.md
      - Other models:
          - sampling.md
          - interop.md
          - funnels.md
          - factorisations.md
          - topics.md
          - networks.md
          - pytorch.md
      - Results:
          - verdict.md
          - results.md
          - saving.md
      - Scale:
          - large.md
          - clusters.md
          - limits.md
      - Samplers:
          - samplers.md
          - recipes.md
          - optimiser.md
          - method.md
      - api.md
  - Evidence:
      - benchmarks.md
      - rivals.md
      - hard.md
      - network-benchmarks.md
      - calibration.md
      - papers.md
      - papers/ma.md
      - papers/ma-topics.md
      - papers/lu.md
      - papers/mnist.md
  - Contributing:
      - architecture.md

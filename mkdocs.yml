site_name: cash-core
site_description: Finds the best candidate at the least training cost, and says how sure it is
use_directory_urls: false
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
hooks: [docs/_site.py]
exclude_docs: "*.py"
markdown_extensions: [pymdownx.highlight, pymdownx.superfences, tables, toc]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            extensions: ["docs/_site.py:Doctests"]
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            show_bases: false
            show_root_heading: true
            show_source: false
            docstring_options: {warnings: false}
validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn
nav:
  - index.md
  - tutorial.md
  - guide.md
  - How to:
      - loops.md
      - spaces.md
      - recipes.md
      - optuna.md
      - sklearn.md
      - pytorch.md
      - running.md
      - logs.md
      - api.md
      - results.md
      - earlier.md
      - questions.md
      - journal.md
  - Reference:
      - reference.md
      - cli.md
      - glossary.md
      - tables.md
      - changelog.md
  - Background:
      - why.md
      - compare.md
      - method.md
      - theory.md
      - benchmarks.md
      - architecture.md
      - credits.md

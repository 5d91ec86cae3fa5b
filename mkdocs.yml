site_name: raysafe
site_description: Read any JSON in bounded blocks, with one exact schema.
site_dir: build/site
use_directory_urls: false  # The built pages then also open from a disk.

theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]

validation:
  omitted_files: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            docstring_section_style: list

nav:
  - index.md
  - tutorial.md
  - Guides:
      - corpus.md
      - pre-training.md
      - fine-tuning.md
      - training.md
      - logs.md
      - helpers.md
      - writing.md
      - appending.md
      - delta.md
      - migration.md
      - clusters.md
      - errors.md
  - Reference:
      - api.md
      - options.md
      - command.md
      - inputs.md
      - types.md
      - steps.md
      - stores.md
      - formats.md
  - How it works:
      - architecture.md
      - performance.md

site_name: costtogo
site_dir: build/site
strict: true
theme:
  name: readthedocs
  highlightjs: false
validation:
  anchors: warn
exclude_docs: "*.py"
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: google
            docstring_options:
              warn_missing_types: false
              warn_unknown_params: false  # a dataclass inherits some of its arguments
            extensions: [docs/fence_examples.py]
            show_root_heading: true
            show_root_full_path: false
            show_source: true
            show_if_no_docstring: true
            inherited_members: false
            filters:  # private names, and the methods of the internal protocols
              - "!^_"
              - "!^(make|declare|prepare|plan|bind|attach|count|keeps|needs|open|resolve|iterate)_"
              - "!^(get_(identity|problem_settings|result_fields|parameter_copies|schedule)|evaluate_functions)$"
              - "!^(is_(averaged|resumable)|compute_state_values|unsupported_settings|divergence_hint)$"
nav:
  - index.md
  - Tutorials: [tutorials/engineer.md, tutorials/teacher.md, tutorials/researcher.md]
  - Guides: [identification.md, controllers.md, decisions.md, learning.md, solvers.md, neural.md, scale.md]
  - Reference: [commands.md, api.md, files.md, performance.md, architecture.md]

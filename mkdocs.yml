# The manual as a site: `zensical build` writes site/, and `zensical serve` shows it.
site_name: ouda
site_description: Keep a trained classifier accurate while its input drifts
use_directory_urls: false  # So that the built site also works from a folder.

theme:
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy]
extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            separate_signature: true
            show_signature_annotations: true
            show_attribute_values: false
            members_order: source
            filters: ["!^_", "^__call__$", "!^forward$"]

nav:
  - Start: index.md
  - Guides:
      - guides/image-model.md
      - guides/table-model.md
      - guides/production.md
      - guides/compare.md
      - guides/memory.md
      - guides/metric.md
  - Evidence:
      - choosing.md
      - results.md
      - performance.md
  - Reference:
      - concepts.md
      - config.md
      - data.md
      - backbones.md
      - streams.md
      - own-model.md
      - deploy.md
      - monitoring.md
      - sweeps.md
      - reports.md
      - plugins.md
      - theory.md
  - Python API:
      - api/adapter.md
      - api/components.md
      - api/testing.md
  - Methods:
      - The default's parts:
          - columns: methods/columns.md
          - moments: methods/moments.md
          - spectrum: methods/spectrum.md
          - covariances: methods/covariances.md
          - levels: methods/levels.md
          - prototypes: methods/prototypes.md
          - runs: methods/runs.md
          - feedback: methods/feedback.md
          - views: methods/views.md
          - guard: methods/guard.md
          - self-training: methods/self-training.md
      - The two papers:
          - sfd: methods/sfd.md
          - dann: methods/dann.md
          - cdan: methods/cdan.md
          - mcc: methods/mcc.md
          - gmm: methods/gmm.md
          - swd: methods/swd.md
          - sinkhorn: methods/sinkhorn.md
          - ewc: methods/ewc.md
      - The field:
          - dan, deep-coral: methods/dan.md
          - eata: methods/eata.md
          - sar: methods/sar.md
          - cotta: methods/cotta.md
          - rotta: methods/rotta.md
          - roid: methods/roid.md
          - deyo: methods/deyo.md
          - zerosiam: methods/zerosiam.md
          - neo: methods/neo.md
          - lame: methods/lame.md
          - shot: methods/shot.md
          - t3a: methods/bank.md

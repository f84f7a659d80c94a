# `make docs` builds the manual into build/manual. Any warning fails the build.
site_name: Seatrial manual
site_dir: build/manual
strict: true
use_directory_urls: false  # so that the site can be read from a disk, with no server

theme:
  name: null
  custom_dir: scripts/manual/theme
  static_templates: [search.html]
  search_index_only: true
hooks: [scripts/manual/hooks.py]
plugins: [search]
markdown_extensions:
  - codehilite: {guess_lang: false}
  - toc: {permalink: "#"}

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
not_in_nav: /runbooks/

nav:
  - Contents: README.md
  - Tutorial: tutorial.md
  - How-to guides:
      - how-to/add-a-cluster.md
      - how-to/add-people.md
      - how-to/upgrade-the-driver.md
      - how-to/keep-plans-in-git.md
      - how-to/use-the-inventory.md
      - how-to/rescue-a-change.md
      - how-to/repair-a-node.md
      - how-to/find-a-slow-job.md
      - Deploy for production: deploying.md
      - Back up and restore: backup.md
  - Commands and API:
      - api.md
      - reference/commands.md
      - reference/settings.md
      - reference/endpoints.md
      - reference/objects.md
  - Running a console:
      - running.md
      - dashboard.md
      - access.md
      - performance.md
  - Inventory:
      - inventory.md
      - hosts.md
      - kubernetes.md
      - sources.md
      - importing.md
      - bulletins.md
      - correcting.md
  - Changes:
      - changes.md
      - procedures.md
      - preflight.md
      - approval.md
      - verification.md
      - suites.md
  - Health and usage:
      - telemetry.md
      - faults.md
      - repairs.md
      - teams.md
  - architecture.md
  - glossary.md
  - contributing.md
  - changelog.md

# Builds stackgate once for the other workflows, where there is no release to download. Copy to
# .github/workflows/, and name the same commit as they do.
#
# They cannot do that themselves: a comment's run may not write to the cache, and what a pull
# request's run writes there is for that pull request alone.
name: stackgate install

on:
  push:
    paths: [.github/workflows/stackgate-*.yml]
  # GitHub drops what has not been used for a week.
  schedule:
    - cron: "17 4 * * 1,4"
  workflow_dispatch:

permissions: {}

jobs:
  install:
    if: github.event_name != 'push' || github.ref_name == github.event.repository.default_branch
    runs-on: ubuntu-latest
    concurrency: stackgate-install
    steps:
      - uses: OWNER/stackgate/cache@COMMIT

# Plans each pull request. Copy to .github/workflows/, and set the repository variables
# STACKGATE_PULL_REQUEST_ROLE and AWS_REGION.
#
# A pull request runs its own copy of this file, so its role must be one that cannot apply.
name: stackgate plan

on:
  pull_request:
    types: [opened, reopened, synchronize, edited, ready_for_review, closed]
  merge_group:

permissions: {}

jobs:
  plan:
    # An edit matters only where it changes the base branch.
    if: github.event.action != 'edited' || github.event.changes.base
    runs-on: ubuntu-latest
    # A newer push replaces a run that waits. One that has started finishes, and so cleans up.
    concurrency: stackgate-plan-${{ github.event.pull_request.number || github.sha }}
    permissions:
      actions: read # to see whether the run that has the pull request's turn is alive
      checks: write
      contents: write # to keep plans and locks under refs/stackgate/
      id-token: write
      issues: read # for the edit history of comments
      pull-requests: write
      statuses: write
    steps:
      - uses: OWNER/stackgate/cache@COMMIT # see stackgate-install.yml
      # A fork gets no AWS credentials, and is checked offline.
      - if: github.event.pull_request.head.repo.full_name == github.repository
        # Dependabot's runs may get no OIDC token. Most of them touch no stack, and so need none.
        continue-on-error: ${{ github.actor == 'dependabot[bot]' }}
        uses: aws-actions/configure-aws-credentials@v6
        with:
          role-to-assume: ${{ vars.STACKGATE_PULL_REQUEST_ROLE }}
          role-duration-seconds: 21600
          aws-region: ${{ vars.AWS_REGION }}
      - uses: OWNER/stackgate@COMMIT

name: stackgate cache
description: >-
  Where stackgate has no release to download, keeps a build of its source in the Actions cache, and
  leaves it where the stackgate step after this one finds it. Any job that runs on the default branch
  can then replace the program.

inputs:
  install:
    description: As given to the stackgate step.
    default: auto
  releases-url:
    description: As given to the stackgate step.
    default: ""

runs:
  using: composite
  steps:
    - id: look
      name: See whether stackgate must be built
      shell: bash
      env:
        STACKGATE_INSTALL: ${{ inputs.install }}
        STACKGATE_SHA256: ""
        STACKGATE_RELEASES_URL: ${{ inputs.releases-url }}
        STACKGATE_ACTION_REPOSITORY: ${{ github.action_repository }}
        STACKGATE_ACTION_REF: ${{ github.action_ref }}
      run: bash "$GITHUB_ACTION_PATH/../scripts/action-install" key
    - id: restore
      name: Look for an earlier build
      if: steps.look.outputs.key != ''
      uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        key: ${{ steps.look.outputs.key }}
        path: ${{ steps.look.outputs.folder }}
    - id: build
      name: Build stackgate
      if: steps.look.outputs.key != ''
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/../scripts/action-install" build
    # Saved at once, since a job that fails, as a refused /apply does, would save nothing at its end.
    - id: save
      name: Keep the build
      if: steps.build.outputs.built == 'true'
      uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        key: ${{ steps.look.outputs.key }}
        path: ${{ steps.look.outputs.folder }}

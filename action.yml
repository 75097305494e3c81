name: sentry-dagster
description: Compare a pull request's build of each table with production, and give one verdict.
branding:
  icon: shield
  color: purple

inputs:
  base-ref:
    description: The ref that the change is compared with. Empty assesses `tables`, or every table.
    default: ${{ github.base_ref && format('origin/{0}', github.base_ref) || '' }}
  pr:
    description: The number of the pull request.
    default: ${{ github.event.pull_request.number }}
  tables:
    description: Tables to assess whatever changed, one a line.
    default: ""
  config:
    description: The path of sentry.yml. Default is the working directory or a parent.
    default: ""
  working-directory:
    description: The folder to run in.
    default: .
  fail-on:
    description: Fail at this verdict or a worse one (warn, needs_human or block).
    default: needs_human
  policy-from:
    description: Whose sentry.yml and policy judge the change (base or head).
    default: base
  bundle-target:
    description: The Asset Bundle target that names production's tables.
    default: ""
  comment:
    description: Keep one comment on the pull request up to date (true or false).
    default: "true"
  comment-key:
    description: Jobs with different keys keep a comment each.
    default: default
  github-token:
    description: The token for the comment. It needs write access to pull requests.
    default: ${{ github.token }}
  extras:
    description: The extras to install, separated by commas.
    default: databricks
  python-version:
    description: The Python to run on. The job's own is left as it is.
    default: "3.11"

outputs:
  verdict:
    description: pass, warn, needs_human, block, or error if nothing could be assessed.
    value: ${{ steps.assess.outputs.verdict }}
  id:
    description: The id of the assessment.
    value: ${{ steps.assess.outputs.id }}
  tables:
    description: The tables assessed, worst first, as a JSON list.
    value: ${{ steps.assess.outputs.tables }}
  held:
    description: The tables that wait for a fix or an approval, as a JSON list.
    value: ${{ steps.assess.outputs.held }}
  notify:
    description: The owners to tell, as a JSON list.
    value: ${{ steps.assess.outputs.notify }}
  reports:
    description: The folder that holds report.html, report.md and report.json.
    value: ${{ steps.assess.outputs.reports }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: ${{ inputs.python-version }}
        # This keeps the job's own Python, but also leaves LD_LIBRARY_PATH unset. Self-hosted and
        # container runners need that to find libpython, so each step below sets it for itself.
        update-environment: false

    - name: Install sentry-dagster
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        EXTRAS: ${{ inputs.extras }}
      run: |
        export LD_LIBRARY_PATH="${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        "$PYTHON" -I -m venv "$RUNNER_TEMP/sentry-dagster"
        "$RUNNER_TEMP/sentry-dagster/bin/pip" install --quiet "$GITHUB_ACTION_PATH${EXTRAS:+[$EXTRAS]}"

    - id: assess
      name: Assess the change
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      # Inputs reach the script as variables, so that none is read as shell code.
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        BASE_REF: ${{ inputs.base-ref }}
        PR: ${{ inputs.pr }}
        TABLES: ${{ inputs.tables }}
        CONFIG: ${{ inputs.config }}
        FAIL_ON: ${{ inputs.fail-on }}
        POLICY_FROM: ${{ inputs.policy-from }}
        BUNDLE_TARGET: ${{ inputs.bundle-target }}
        COMMENT: ${{ inputs.comment }}
        COMMENT_KEY: ${{ inputs.comment-key }}
        GITHUB_TOKEN: ${{ inputs.github-token }}
      run: |
        export LD_LIBRARY_PATH="${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        reports=$(mktemp -d "$RUNNER_TEMP/sentry-report.XXXXXX")
        echo "reports=$reports" >> "$GITHUB_OUTPUT"
        arguments=("--fail-on=$FAIL_ON" "--policy-from=$POLICY_FROM" "--comment-key=$COMMENT_KEY")
        for kind in html md json; do arguments+=("--output=$reports/report.$kind"); done
        if [[ -n $BASE_REF ]]; then arguments+=("--from-git=$BASE_REF"); fi
        if [[ -n $PR ]]; then arguments+=("--pr=$PR"); fi
        if [[ -n $CONFIG ]]; then arguments+=("--config=$CONFIG"); fi
        if [[ -n $BUNDLE_TARGET ]]; then arguments+=("--bundle-target=$BUNDLE_TARGET"); fi
        if [[ $COMMENT == true && -n $PR ]]; then arguments+=(--comment); fi
        arguments+=(--)
        while read -r table; do
          if [[ -n $table ]]; then arguments+=("$table"); fi
        done <<< "$TABLES"
        "$RUNNER_TEMP/sentry-dagster/bin/sentry-dagster" assess "${arguments[@]}"

# Copy this to .github/workflows/policyfuzz.yml and fill in the values under `env`.
# It needs no secrets: the upload uses the token that GitHub gives every run.
name: policyfuzz

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  # Where pip finds policyfuzz: a folder of this repository (./vendor/policyfuzz),
  # or a git URL pinned to a commit (git+https://HOST/OWNER/policyfuzz@COMMIT).
  POLICYFUZZ_SOURCE: ./vendor/policyfuzz
  # The folder that holds your model, permissions and policy.
  POLICYFUZZ_PROJECT: policy
  # The file that `policyfuzz accept` wrote, if your team has accepted some routes. Only other routes then fail the job.
  POLICYFUZZ_BASELINE: ""

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
      security-events: write # to upload SARIF
      actions: read # the upload needs it in a private repository
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - name: Install policyfuzz
        run: python -m pip install "$POLICYFUZZ_SOURCE"

      # A route that is not accepted, or a blocked goal, exits 1 and an undecided run exits 3. Both fail the job.
      - name: Check the permissions
        run: >-
          policyfuzz test "$POLICYFUZZ_PROJECT" --timeout 600 --format sarif --output policyfuzz.sarif
          ${POLICYFUZZ_BASELINE:+--baseline "$POLICYFUZZ_BASELINE"}

      # A failed check is when the alerts matter most. A project that does not load writes no file.
      - name: Upload SARIF
        if: ${{ !cancelled() && hashFiles('policyfuzz.sarif') != '' }}
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: policyfuzz.sarif
          category: policyfuzz/${{ env.POLICYFUZZ_PROJECT }}
      - name: Keep the findings
        if: ${{ !cancelled() && hashFiles('findings/*.json') != '' }}
        uses: actions/upload-artifact@v7
        with:
          name: policyfuzz-findings
          path: findings/

# Publishes the site from the students' copy, where `cot-course release` puts this file in
# .github/workflows/. In that repository, set Settings > Pages > Source to "GitHub Actions".
name: Site

on: [push, workflow_dispatch]

permissions:
  contents: read

jobs:
  build:
    if: github.ref_name == github.event.repository.default_branch
    runs-on: ubuntu-latest
    timeout-minutes: 20
    env:
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu # avoids the CUDA build
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - run: make site
      - uses: actions/upload-pages-artifact@v4
        with:
          path: build/site

  deploy:
    needs: build
    runs-on: ubuntu-latest
    concurrency: pages
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v4

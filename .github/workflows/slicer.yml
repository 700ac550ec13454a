name: Slicer

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  self-tests:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        slicer: ["5.12.3", "5.10.0"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install the libraries that Slicer and Qt load
        run: |
          sudo apt-get update
          sudo apt-get install --no-install-recommends xvfb libasound2t64 libegl1 libglu1-mesa libnss3 \
            libosmesa6 libpulse-mainloop-glib0 libxcb-cursor0 qt5dxcb-plugin
      - name: Download the official release
        run: |
          mkdir "$RUNNER_TEMP/slicer"
          curl --fail --location --retry 3 --output "$RUNNER_TEMP/slicer.tar.gz" \
            "https://download.slicer.org/download?os=linux&stability=release&version=${{ matrix.slicer }}"
          tar --extract --file "$RUNNER_TEMP/slicer.tar.gz" --strip-components 1 --directory "$RUNNER_TEMP/slicer"
          echo "SLICER=$RUNNER_TEMP/slicer/Slicer" >> "$GITHUB_ENV"
      - name: Run the tests, with both self-tests in Slicer
        run: xvfb-run --auto-servernum python run.py test Testing/slicer_tests

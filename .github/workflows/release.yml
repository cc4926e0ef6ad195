# Builds and tests the packages for a tag such as v0.1.0, and attaches them to a draft release.
# This workflow has been checked with actionlint, but has not run yet.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    container: debian:12
    steps:
      - name: Install what the actions need
        run: apt-get update && apt-get install --yes --no-install-recommends bzip2 ca-certificates git
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Check that the tag is the version
        if: github.ref_type == 'tag'
        run: grep --fixed-strings "project(junco VERSION ${GITHUB_REF_NAME#v} " CMakeLists.txt
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: ./run wheel
      - run: ./run deb
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: build/dist
          if-no-files-found: error

  test:
    needs: build
    strategy:
      matrix:
        runner: [ubuntu-22.04, ubuntu-24.04, ubuntu-24.04-arm]
        python: ["3.10", "3.11", "3.12", "3.14"]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          sparse-checkout: examples/shapes
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/download-artifact@v4
        with:
          name: packages
          path: dist
      - name: Install the wheel that suits this machine
        run: |
          sudo apt-get update && sudo apt-get install --yes --no-install-recommends ffmpeg
          pip install numpy
          pip install --no-index --find-links dist junco
      - name: Classify a picture and a video
        working-directory: examples/shapes
        run: |
          junco classify model.tflite picture.png --labels labels.txt --top 1 | grep triangle
          python -c "import junco; junco.write_video('video.mp4', ['picture.png'])"
          junco classify model.tflite video.mp4 --labels labels.txt --top 1 | grep triangle

  release:
    if: github.ref_type == 'tag'
    needs: test
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: packages
          path: dist
      - name: Make a draft release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --title "Junco ${GITHUB_REF_NAME#v}" dist/*

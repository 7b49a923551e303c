name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

env:
  GH_TOKEN: ${{ github.token }}
  GH_REPO: ${{ github.repository }}

defaults:
  run:
    shell: bash

jobs:
  draft:
    runs-on: ubuntu-latest
    steps:
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes

  pack:
    needs: draft
    strategy:
      # Each system adds its archive to the manifest that the last one left.
      max-parallel: 1
      matrix:
        os: [ubuntu-22.04, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install stable --profile minimal && rustup default stable
      - run: |
          if gh release view "$GITHUB_REF_NAME" --json assets --jq '.assets[].name' | grep -x rpi-release.json; then
            gh release download "$GITHUB_REF_NAME" --pattern rpi-release.json --dir target/dist
          fi
      - run: cargo xtask dist "$GITHUB_REPOSITORY"
      - run: gh release upload "$GITHUB_REF_NAME" target/dist/* --clobber

  publish:
    needs: pack
    runs-on: ubuntu-latest
    steps:
      - run: gh release edit "$GITHUB_REF_NAME" --draft=false

name: CI

on: [push, pull_request]

permissions:
  contents: read

jobs:
  debian:
    runs-on: ubuntu-latest
    container: python:3.11-bookworm
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: .ci/run

  # Apple clang and cl.exe: the comparisons of docs/platforms.md, with the machine's own compiler.
  native:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    env:
      OPGEN_TEST_HOST: "1"
      OPGEN_TEST_EXHAUSTIVE: "1"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Put cl.exe on the path
        if: runner.os == 'Windows'
        shell: pwsh
        run: |
          $vswhere = "${env:ProgramFiles(x86)}\Microsoft Visual Studio\Installer\vswhere.exe"
          $root = & $vswhere -latest -property installationPath
          & "$root\Common7\Tools\Launch-VsDevShell.ps1" -Arch amd64 -SkipAutomaticLocation
          foreach ($name in "PATH", "INCLUDE", "LIB", "LIBPATH") {
            "$name=$([Environment]::GetEnvironmentVariable($name))" >> $env:GITHUB_ENV
          }
          "CC=cl", "CXX=cl" >> $env:GITHUB_ENV
      - run: python -m pip install ".[test]"
      - run: python -m pytest -q tests/platforms/test_same_everywhere.py tests/test_right_answers.py
      - name: Install the library, then build and run the C++ example
        # Not bash: on Windows its link.exe would come before Microsoft's.
        shell: pwsh
        run: |
          $PSNativeCommandUseErrorActionPreference = $true
          cmake -S generated -B build/library -G Ninja -DCMAKE_BUILD_TYPE=Release
          cmake --build build/library
          cmake --install build/library --prefix build/prefix
          cmake -S examples/cpp -B build/app -G Ninja -DCMAKE_BUILD_TYPE=Release "-DCMAKE_PREFIX_PATH=$PWD/build/prefix"
          cmake --build build/app
          ./build/app/cpp_example

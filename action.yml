name: onnxdoctor
description: Find what keeps an ONNX model from NVIDIA TensorRT. Needs no GPU.

inputs:
  paths:
    description: Files or folders, one on each line.
    default: .
  target:
    description: The TensorRT release, or several with commas. By default, the configured one.
    default: ""
  args:
    description: More flags for `onnxdoctor check`, separated by spaces.
    default: ""
  sarif-file:
    description: Where to write a SARIF report as well.
    default: ""

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: "3.12"
        update-environment: false
    - name: Install onnxdoctor
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/onnxdoctor"
        "$RUNNER_TEMP/onnxdoctor/bin/pip" install -q "$GITHUB_ACTION_PATH"
    - name: Check
      shell: bash
      env:
        PATHS: ${{ inputs.paths }}
        TARGET: ${{ inputs.target }}
        ARGS: ${{ inputs.args }}
        SARIF_FILE: ${{ inputs.sarif-file }}
      run: |
        read -ra words <<< "${ARGS//$'\n'/ }"
        if [ -n "$TARGET" ]; then words+=(--target "$TARGET"); fi
        words+=(--)
        while IFS= read -r path; do
          if [ -n "$path" ]; then words+=("$path"); fi
        done <<< "$PATHS"
        if [ -n "$SARIF_FILE" ]; then
          "$RUNNER_TEMP/onnxdoctor/bin/onnxdoctor" check --format sarif "${words[@]}" > "$SARIF_FILE" || true
        fi
        "$RUNNER_TEMP/onnxdoctor/bin/onnxdoctor" check --format github "${words[@]}"

# shellcheck shell=bash
# What `.ci/run` and `scripts/check-release` share.

# install_packages NAME...: those of Debian's packages that are missing.
install_packages() {
  local package missing=()
  for package in "$@"; do
    dpkg-query --show --showformat '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
  done
  if ((${#missing[@]})); then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
  fi
}

# run_steps NAME...: calls each step_NAME. One that fails does not stop the later ones. The last lines say how each went.
run_steps() {
  local step started status outcome results=() failed=0
  for step in "$@"; do
    declare -F "step_$step" >/dev/null || { echo "there is no step $step" >&2; exit 2; }
  done
  for step in "$@"; do
    echo "== $step"
    started=$SECONDS outcome=ok
    # In a condition, bash would ignore `set -e` throughout the step.
    set +e
    (set -e; "step_$step")
    status=$?
    set -e
    ((status == 0)) || outcome=FAILED failed=1
    results+=("$step: $outcome in $((SECONDS - started)) s")
  done
  printf '%s\n' "${results[@]}"
  exit "$failed"
}
